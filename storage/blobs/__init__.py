from storage.blobs.folder import Blobs

__all__ = ["Blobs"]
