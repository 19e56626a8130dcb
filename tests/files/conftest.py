import os

import pytest
from jobs import closed_port, write_job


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
