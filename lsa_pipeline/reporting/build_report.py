"""The build report: a self-contained HTML page that contains no published text."""

import numpy as np

from lsa_pipeline.pipeline.summary import BuildSummary, format_sections
from lsa_pipeline.reporting import plots
from lsa_pipeline.reporting.html import render_page
from lsa_pipeline.space import Space

MAX_POINTS_PER_KIND = 600


def render_build_report(space: Space) -> str:
    """Return the HTML report of the build that produced `space`."""
    manifest, singular_values = space.manifest, space.manifest.basis.singular_values
    summary = BuildSummary("published", manifest.config["store"], space.version, manifest, manifest.timings)
    spectrum = plots.plot_lines(
        range(1, len(singular_values) + 1),
        {"singular value": singular_values},
        {},
        x_label="dimension",
        y_label="singular value",
    )
    return render_page(
        __package__,
        "build_report.html",
        version=space.version,
        manifest=manifest,
        sections=list(format_sections(summary)),
        spectrum_url=plots.encode_data_url(spectrum),
        projection_url=_render_projection(space),
        max_points_per_kind=MAX_POINTS_PER_KIND,
    )


def _render_projection(space: Space) -> str | None:
    """Return a PCA plot of a sample of each kind as a data URL; None below 2 points or dimensions."""
    rng, samples, point_kinds = np.random.default_rng(0), [], list[str]()
    # The largest kind is drawn first, so that its points do not cover the others.
    for kind in sorted(space.kinds, key=lambda kind: -space.manifest.kinds[kind].count):
        vectors = space.vectors(kind)
        sample = vectors[rng.permutation(len(vectors))[:MAX_POINTS_PER_KIND]]
        samples.append(sample[sample.any(axis=1)])
        point_kinds += [kind] * len(samples[-1])
    points = np.concatenate(samples)
    if min(points.shape) < 2:
        return None
    figure = plots.plot_scatter(plots.project_principal_components(points), groups=point_kinds)
    return plots.encode_data_url(figure)
