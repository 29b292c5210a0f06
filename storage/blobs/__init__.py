from storage.blobs.blobs import Blobs, MissingBlob, Reading
from storage.blobs.folder import FolderBlobs

__all__ = ["Blobs", "FolderBlobs", "MissingBlob", "Reading"]
