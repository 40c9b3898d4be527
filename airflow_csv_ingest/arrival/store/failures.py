"""The one place where the errors of the stores' libraries become ours."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from airflow_csv_ingest.errors import FeedError, IngestError, TemporaryError
from airflow_csv_ingest.feed.secrets import redacted

# By name, since the libraries are optional. They are those of botocore, Azure and Google.
_CREDENTIAL_ERRORS = {
    "NoCredentialsError",
    "PartialCredentialsError",
    "ProfileNotFound",
    "ClientAuthenticationError",
    "DefaultCredentialsError",
}
# S3 gives these with the status 400.
_CREDENTIAL_CODES = {"AuthorizationHeaderMalformed", "ExpiredToken", "InvalidToken"}


class MissingRootError(TemporaryError):
    """The root or its bucket is not there. A mount may come back, but a misspelt name will not."""


class UnreadableFolderError(FeedError):
    """The login is good, but may not list this folder."""


@contextmanager
def translated(shown: str, secrets: Iterable[str], needs_a_person: Callable[[Exception], bool]) -> Iterator[None]:
    """Raise any error as a FeedError or a TemporaryError that names the store and quotes no secret."""
    try:
        yield
    except IngestError:
        raise
    except ImportError as error:
        raise FeedError(f"source.root: {error}. S3 and SFTP need the extras `s3` and `sftp`") from None
    except Exception as error:
        kind = FeedError if needs_a_person(error) else TemporaryError
        cause = redacted(f"{type(error).__name__}: {error}", secrets)
        raise kind(f"{shown}: {cause}") from None


def refuses_credentials(error: BaseException | None) -> bool:
    """Tell whether an error, or one that caused it, says that the credentials are missing, wrong or too weak."""
    if error is None:
        return False
    if any(kind.__name__ in _CREDENTIAL_ERRORS for kind in type(error).__mro__):
        return True
    if isinstance(error, PermissionError) and error.filename is None:  # with a name, it is about a local file
        return True
    if http_status(error) in (401, 403) or _s3_code(error) in _CREDENTIAL_CODES:
        return True
    return refuses_credentials(error.__cause__)


def http_status(error: BaseException | None) -> int | None:
    """Find the HTTP status in an error. Each library has its own place for it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    places = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    return next((value for value in places if isinstance(value, int)), None)


def _s3_code(error: BaseException | None) -> str | None:
    """Find the code, such as `NoSuchBucket`, in an error of botocore."""
    response = getattr(error, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None
