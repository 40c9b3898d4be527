"""The import errors that keep feeds from running, as far as a user may see them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
from airflow.models import DagModel
from airflow.models.errors import ParseImportError
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_csv_ingest.feed.secrets import redacted

_VIEW_OF_FILES_WITHOUT_DAGS = getattr(AccessView, "IMPORT_ERRORS_ALL", AccessView.IMPORT_ERRORS)  # not in Airflow 3.2


class FileError(NamedTuple):
    file: str
    cause: str


def import_errors(user: Any, readable: Collection[str], shown: Collection[str]) -> list[FileError]:
    """List the errors of the files of the `shown` DAGs, and of files without DAGs that may be meant to build feeds.

    As in Airflow, the cause takes the right to see import errors, and to read each DAG of the file.
    """
    with create_session() as session:
        errors = session.execute(
            select(ParseImportError.bundle_name, ParseImportError.filename, ParseImportError.stacktrace)
        ).all()
        if not errors:
            return []
        dags = session.execute(select(DagModel.bundle_name, DagModel.relative_fileloc, DagModel.dag_id)).all()
    dags_by_file = defaultdict(set)
    for dag in dags:
        dags_by_file[dag.bundle_name, dag.relative_fileloc].add(dag.dag_id)
    may_view = get_auth_manager().is_authorized_view
    may_see_errors = may_view(access_view=AccessView.IMPORT_ERRORS, user=user)
    may_read_all = all(dag.dag_id in readable for dag in dags)
    may_see_other_files = may_read_all and may_view(access_view=_VIEW_OF_FILES_WITHOUT_DAGS, user=user)

    found = []
    for bundle, file, trace in errors:
        its_dags = dags_by_file.get((bundle, file), set())
        if its_dags:
            is_relevant = not its_dags.isdisjoint(shown)
            may_see = may_see_errors and its_dags.issubset(readable)
        else:
            may_see = may_see_other_files
            is_relevant = may_see and (not shown or "csv_ingest" in (trace or "") or "build_dags" in (trace or ""))
        if is_relevant:
            last_line = redacted((trace or "").strip().rpartition("\n")[2])
            found.append(FileError(file or "", last_line if may_see else "An administrator can see the cause"))
    return found
