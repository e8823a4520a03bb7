import pytest


@pytest.fixture(autouse=True)
def _one_torch_thread(request):
    """These networks are tiny. On a busy machine, threads that wait for each other make them many times slower."""
    if request.node.get_closest_marker("torch"):
        pytest.importorskip("torch").set_num_threads(1)
