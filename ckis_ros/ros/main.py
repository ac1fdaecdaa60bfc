"""The `ckis_localizer` executable."""

import os

from ckis_ros.errors import InputError
from ckis_ros.ros.process import Stop, run


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Our matrices are tiny, and idle BLAS threads spin.
    run("ckis_localizer", _localize)


def _localize(stop: Stop) -> int:
    from ckis_ros.ros.lifecycle import SUCCESS, ManagedNode

    # The node comes before the slow imports. Four seconds after a crash, Nav2's lifecycle manager sends one
    # request and waits for ever: a service that exists by then keeps it for us, and a later one misses it.
    node = ManagedNode("amcl")

    from ckis_ros.ros.server import LocalizationServer

    server = LocalizationServer(node)
    stop.defer()
    if server.parameters.autostart_node and not (
        node.trigger_configure() == SUCCESS == node.trigger_activate()
    ):
        raise InputError("could not start; the cause is logged above")
    while not stop.requested:
        server.spin_once()
    server.close()
    node.destroy_node()
    return 0


if __name__ == "__main__":
    main()
