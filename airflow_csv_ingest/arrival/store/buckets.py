"""Object stores. They cannot rename, so a move is a copy and then a delete of that very version."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from airflow_csv_ingest.arrival.store.base import FileInfo
from airflow_csv_ingest.arrival.store.failures import http_status
from airflow_csv_ingest.arrival.store.filesystem import FsspecStore, info_of
from airflow_csv_ingest.errors import TemporaryError


class BucketStore(FsspecStore):
    uploads_are_atomic = True
    downloads_at_once = 4
    has_buckets = True

    def _has_root(self) -> bool:
        """A prefix without objects does not exist, so only the bucket can be missing."""
        return super()._has_root() or bool(self._call("exists", self.root.partition("/")[0]))

    def _copy(self, path: str, to: str, info: FileInfo) -> bool:
        if not self._copy_object(path, to, info):
            return False
        if self._info_of_version(path, info.version):
            return True
        self._delete(to)
        return False

    def _move(self, path: str, to: str, info: FileInfo) -> bool:
        return self._copy_object(path, to, info) and self._delete_original(path, to, info.version)

    def _copy_object(self, path: str, to: str, info: FileInfo) -> bool:
        """Copy an object and check the copy. False if the original turns out to have changed."""
        if not self._request_copy(path, to, info.version):
            return False
        try:
            self._require_whole(to, info)
        except TemporaryError:
            self.remove(to)
            if self._info_of_version(path, info.version):
                raise
            return False
        return True

    def _request_copy(self, path: str, to: str, version: str) -> bool:
        """Have the store copy an object. False if it tells that the version is another, or that the name is taken."""
        self._fs.cp_file(self.full(path), self.full(to))
        return True

    def _delete_version(self, path: str, version: str) -> bool:
        details = self._details(path)
        return info_of(details).version == version and self._delete_if_unchanged(path, details)

    def _delete_if_unchanged(self, path: str, details: dict[str, Any]) -> bool:
        """Delete an object. A store that takes conditions deletes only the one in `details`."""
        self._delete(path)
        return True


class S3Store(BucketStore):
    def __init__(self, fs: Any, root: str, shown: str, secrets: tuple[str, ...] = ()) -> None:
        super().__init__(fs, root, shown, secrets)
        # s3fs waits 15 s for an answer, but it and botocore would each try five times: over six minutes in all.
        fs.retries = 3
        fs.config_kwargs.setdefault("retries", {"total_max_attempts": 2})

    def close(self) -> None:
        if self._fs._s3 is not None:
            self._fs.close_session(self._fs.loop, self._fs._s3creator)

    def _has_root(self) -> bool:
        """List under the root, which may be all that the credentials allow."""
        bucket, key, _ = self._fs.split_path(self.root)
        try:
            self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{key}/" if key else "", MaxKeys=1)
        except FileNotFoundError:
            return False
        return True

    def _request_copy(self, path: str, to: str, version: str) -> bool:
        etag = version.rpartition(":")[2]

        def request() -> None:
            self._fs.cp_file(self.full(path), self.full(to), CopySourceIfMatch=f'"{etag}"', IfNoneMatch="*")

        def conditions_hold() -> bool:
            return bool(self._info_of_version(path, version)) and not self.info(to)

        return _conditionally(request, conditions_hold, lambda: self._fs.cp_file(self.full(path), self.full(to)))

    def _delete_if_unchanged(self, path: str, details: dict[str, Any]) -> bool:
        bucket, key, _ = self._fs.split_path(self.full(path))

        def request() -> None:
            self._fs.call_s3("delete_object", Bucket=bucket, Key=key, IfMatch=details["ETag"])

        def condition_holds() -> bool:
            return info_of(self._details(path)).version == info_of(details).version

        return _conditionally(request, condition_holds, lambda: self._delete(path))


def _conditionally(request: Callable[[], None], holds: Callable[[], bool], plain_request: Callable[[], None]) -> bool:
    """Make a conditional request to S3, and return False if its condition has failed.

    Some servers that imitate S3 refuse a condition although it holds. They get the plain request.
    """
    try:
        request()
    except OSError as error:
        status = http_status(error.__cause__)
        if status not in (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED, HTTPStatus.NOT_IMPLEMENTED):
            raise
        if status == HTTPStatus.CONFLICT or not holds():  # a conflict is an upload at this very moment
            return False
        plain_request()
    return True


class GoogleStore(BucketStore):
    def _means_a_wrong_login(self, error: Exception) -> bool:
        is_forbidden = type(error) is OSError and error.errno is None  # gcsfs raises a bare OSError for a 403
        return is_forbidden or super()._means_a_wrong_login(error)

    def _delete_if_unchanged(self, path: str, details: dict[str, Any]) -> bool:
        bucket, key, _ = self._fs.split_path(self.full(path))
        try:
            self._call("call", "DELETE", "b/{}/o/{}", bucket, key, ifGenerationMatch=details["generation"])
        except FileExistsError:  # what gcsfs makes of a failed condition
            return False
        return True


class AzureStore(BucketStore):
    uploads_are_atomic = (
        False  # Data Lake shows a file from its creation on, and a URL does not tell it from plain blobs
    )

    def _request_copy(self, path: str, to: str, version: str) -> bool:
        """Download and upload. Azure's own copy goes on in the background, and shows an empty blob meanwhile."""
        self._copy_bytes(path, to)
        return True

    def _delete_if_unchanged(self, path: str, details: dict[str, Any]) -> bool:
        from fsspec.asyn import sync

        container, blob, _ = self._fs.split_path(self.full(path))
        client = self._fs.service_client.get_blob_client(container, blob)
        try:
            sync(self._fs.loop, lambda: client.delete_blob(headers={"If-Match": details["etag"]}))
        except Exception as error:
            if http_status(error) == HTTPStatus.PRECONDITION_FAILED:
                return False
            if http_status(error) == HTTPStatus.NOT_FOUND:
                raise FileNotFoundError(path) from error
            raise
        return True
