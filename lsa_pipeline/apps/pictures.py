"""Saving the figures that the applications return."""

import os
from pathlib import Path

from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.output_files import translate_write_errors
from lsa_pipeline.reporting.plots import Figure

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


def validate_image_path(path: str | os.PathLike[str]) -> None:
    """Raise InputError unless `path` has one of the `IMAGE_SUFFIXES`."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: expected a file name that ends in {', '.join(IMAGE_SUFFIXES)}.")


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure to an image file.

    Args:
        figure: A Matplotlib figure.
        path: The output file. Its suffix selects the format: `.png`, `.svg` or `.pdf`.

    Raises:
        InputError: If the suffix is unsupported or the file cannot be written.
    """
    validate_image_path(path)
    with translate_write_errors(path):
        figure.savefig(path, dpi=130)
