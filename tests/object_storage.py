"""Fixtures for a job of several ranks, on a disk and in an S3 server on loopback."""

import logging
import os
import threading
import urllib.request

import pytest
from jobs import closed_port, write_job
from pyarrow.fs import FileSystem


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """Rank 2 is slow in step 1, and the second host's clock is ahead."""
    folder = tmp_path_factory.mktemp("jobs") / "run [1] größe"
    return write_job(folder, 4, slow={(2, 1): 400_000}, ahead_ns=[0, 0, 70_000, 70_000])


@pytest.fixture(scope="module")
def aws():
    """Settings with which no client, in any process started from here, looks for anything beyond this machine."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_port()}")
        yield patch


@pytest.fixture(scope="module")
def meddlers():
    """Each sees the requests to the server, and may return the status with which one fails."""
    return []


@pytest.fixture
def meddle(served, meddlers):
    yield meddlers.append
    meddlers.clear()


@pytest.fixture(scope="module")
def served(aws, meddlers):
    """Starts the server, with the bucket `traces`. The list gets the size of each reply to a GET."""
    from moto.server import create_backend_app
    from werkzeug.serving import make_server
    from werkzeug.wrappers import Request, Response

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app, sizes = create_backend_app("s3"), []

    def counting(request, respond):
        for status in filter(None, (meddler(Request(request)) for meddler in meddlers)):
            Request(request).get_data()
            code = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown"}[status]
            error = f"<Error><Code>{code}</Code><Message>The mock was told to fail</Message></Error>"
            return Response(error, status, mimetype="application/xml")(request, respond)
        reply = list(app(request, respond))
        if request["REQUEST_METHOD"] == "GET":
            sizes.append(sum(map(len, reply)))
        return reply

    server = make_server("127.0.0.1", 0, counting, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    aws.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{server.port}")
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/traces", method="PUT")).close()
    yield sizes
    server.shutdown()


@pytest.fixture(scope="module")
def upload(served):
    filesystem, bucket = FileSystem.from_uri("s3://traces")

    def put(key, content):
        with filesystem.open_output_stream(f"{bucket}/{key}", compression=None) as out:
            out.write(content)
        return f"s3://traces/{key}"

    return put


@pytest.fixture(scope="module")
def remote_job(upload, job):
    for path in job.iterdir():
        upload(f"{job.name}/{path.name}", path.read_bytes())
    upload(f"{job.name}/notes/about.json", b'{"lr": 0.1}')
    return f"s3://traces/{job.name}"
