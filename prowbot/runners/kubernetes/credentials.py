"""How to reach the API server of one named context, and no other."""

import ssl
from dataclasses import dataclass, field

from prowbot.runners.errors import CannotRun
from prowbot.runners.kubernetes.options import IN_CLUSTER

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"

# A context without a cluster sends kr8s to the service account. Given no kubeconfig, it would try the user's first.
_NO_CLUSTER = {"contexts": [{"name": IN_CLUSTER, "context": {"cluster": ""}}]}


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext | bool
    server_name: str | None
    proxy: str | None
    token: str | None = field(repr=False)


async def load_credentials(kubeconfig: str | None, context: str) -> Credentials:
    """kr8s only reads them: its client answers a 403 by closing every connection, other runs' logs included."""
    try:
        from kr8s._auth import KubeAuth
    except ImportError:
        raise CannotRun("prowbot was installed without its `kubernetes` extra") from None

    in_cluster = context == IN_CLUSTER
    if not in_cluster and not kubeconfig:
        raise CannotRun(f"the context {context} needs the Kubernetes runner's `kubeconfig` to be set")

    try:
        auth = await KubeAuth(
            kubeconfig=_NO_CLUSTER if in_cluster else kubeconfig,  # type: ignore[arg-type]
            serviceaccount=SERVICE_ACCOUNT if in_cluster else "",
            context=context,
            namespace="unused",  # or it looks up the current context for one
        )
        token = auth.token and auth.token.strip()
        return Credentials(auth.server, await auth.ssl_context(), auth.tls_server_name, auth.proxy, token)
    except Exception as error:
        # The error's own text may quote the file, or a credential plugin's output.
        if in_cluster:
            raise CannotRun("there are no in-cluster credentials: the bot's pod has no service account token") from None
        if str(error).startswith("No such context"):
            raise CannotRun(f"the kubeconfig has no context {context}") from None
        if str(error).startswith("Unable to find valid credentials"):
            raise CannotRun(f"the kubeconfig is missing, or its context {context} names no cluster") from None
        raise CannotRun(f"the kubeconfig's context {context} cannot be loaded ({type(error).__name__})") from None


class Login:
    """Keeps a context's credentials until the server turns them down."""

    def __init__(self, kubeconfig: str | None, context: str) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._credentials: Credentials | None = None

    async def credentials(self, *, afresh: bool = False) -> Credentials:
        if afresh or not self._credentials:
            self._credentials = await load_credentials(self._kubeconfig, self._context)
        return self._credentials
