"""SimpleAuthManager lets a viewer read every DAG. Under this one, the viewer may not read the payments."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PickyAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **question):
        hidden = user.get_name() == "viewer" and details and details.id == "load_payments"
        return not hidden and super().is_authorized_dag(user=user, details=details, **question)
