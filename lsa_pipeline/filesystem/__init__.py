"""One interface to local directories and S3 prefixes, with atomic writes and put-if-absent."""

from lsa_pipeline.filesystem.base import Directory, FileInfo, StoredFile
from lsa_pipeline.filesystem.factory import open_directory
from lsa_pipeline.filesystem.local import LocalDirectory

__all__ = ["Directory", "FileInfo", "LocalDirectory", "StoredFile", "open_directory"]
