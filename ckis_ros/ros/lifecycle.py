"""The lifecycle node itself. It imports only rclpy, so that its services exist soon after the start."""

import traceback
from collections.abc import Callable

from rclpy.exceptions import ParameterException
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from ckis_ros.errors import InputError

SUCCESS = TransitionCallbackReturn.SUCCESS


class ManagedNode(LifecycleNode):
    """Hands each transition to a function in `transitions`, and logs why one fails, which rclpy doesn't."""

    def __init__(self, name: str) -> None:
        """Raises InputError for a bad value of one of ROS's own parameters, such as use_sim_time."""
        try:
            super().__init__(name, allow_undeclared_parameters=True)  # So that inputs can be added.
        except ParameterException as error:
            raise InputError(str(error)) from None
        #: By name, from "configure" to "shutdown". Fill it before answering any service.
        self.transitions: dict[str, Callable[[], None]] = {}

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._make("configure")

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._make("activate")

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._make("deactivate")

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._make("cleanup")

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._make("shutdown")

    def on_error(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._make("shutdown")

    def _make(self, transition: str) -> TransitionCallbackReturn:
        try:
            self.transitions[transition]()
        except InputError as error:
            self.get_logger().error(f"Cannot {transition}: {error}")
            return TransitionCallbackReturn.FAILURE
        except MemoryError:
            self.get_logger().error(
                f"Cannot {transition}: there is not enough memory. Is the map very large?"
            )
            return TransitionCallbackReturn.ERROR  # It stopped half-way, and `on_error` tidies up.
        except Exception:
            self.get_logger().error(f"Cannot {transition}: internal error\n{traceback.format_exc()}")
            return TransitionCallbackReturn.ERROR
        return SUCCESS
