import shutil
import ssl
from uuid import uuid4

import aiohttp
import pytest
from aiohttp.test_utils import TestServer

from tests.runners.kubernetes.control_plane import ControlPlane
from tests.runners.kubernetes.namespace import Kubelet, Namespace


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    if not (shutil.which("kube-apiserver") and shutil.which("etcd")):
        pytest.skip("kube-apiserver and etcd are not on PATH (conda-forge has them, as kubernetes-server and etcd)")
    plane = ControlPlane(tmp_path_factory.mktemp("kubernetes"))
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()


@pytest.fixture
def kubelet():
    return Kubelet()


@pytest.fixture
async def namespace(control_plane, kubelet):
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(control_plane.certificate, control_plane.key)
    node = TestServer(kubelet.app, host="127.0.0.1")
    await node.start_server(ssl=serving)

    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=control_plane.certificate))
    headers = {"Authorization": "Bearer admin"}
    async with aiohttp.ClientSession(control_plane.url, connector=connector, headers=headers) as admin:
        namespace = Namespace(admin, f"test-{uuid4().hex[:8]}")
        await namespace.set_up(node.port)
        yield namespace
    await node.close()
