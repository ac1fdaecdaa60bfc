"""The lifecycle node. It only translates: the pipeline holds the logic."""

import time
import traceback
from typing import TYPE_CHECKING, Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ckis_ros.errors import InputError
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.parameters.values import Parameters, needs_restart
from ckis_ros.pipeline.results import Diagnostics, Level, Result
from ckis_ros.ros.background import Background
from ckis_ros.ros.configuration import declare_parameters, requested_changes
from ckis_ros.ros.dispatcher import Dispatcher
from ckis_ros.ros.outputs import Outputs
from ckis_ros.ros.reporter import Reporter
from ckis_ros.ros.session import Session

if TYPE_CHECKING:
    from ckis_ros.ros.bond import Bond

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE

TICK = 0.2  #: Seconds between rounds of housekeeping, and the longest that a signal goes unnoticed.

_START_POSE = ("set_initial_pose", "initial_pose.")
_ONLY_AT_START = (*_START_POSE, "initialize_at_saved_pose", "autostart_node", "bond_heartbeat_period")


class LocalizerNode(LifecycleNode):
    """Stands in for nav2_amcl. Drive it with `spin_once`, not with an executor."""

    def __init__(self) -> None:
        """Raises InputError for a bad parameter."""
        try:
            super().__init__("amcl", allow_undeclared_parameters=True)  # So that inputs can be added.
        except ParameterException as error:  # One of ROS's own, such as use_sim_time.
            raise InputError(str(error)) from None
        self.parameters = declare_parameters(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._background = Background()
        self._dispatcher = Dispatcher(self)
        self._reporter = Reporter(self, self._diagnose, self._dispatcher.now)
        self._session: Session | None = None
        self._outputs: Outputs | None = None
        self._bond: Bond | None = None
        self._has_run = False  # Whether the pose in the parameters is out of date.
        self._remembered: dict[str, Any] | None = None
        self._odom: Rigid | None = None  # As of the last pose that was published.
        self._announced = False
        self._ticked = 0.0

    def spin_once(self) -> None:
        session = self._session
        self._dispatcher.spin_once(TICK, eager=session is not None and session.pipeline.awaits_transforms)
        if time.monotonic() - self._ticked >= 0.9 * TICK:
            self._ticked = time.monotonic()
            self._tick()

    def _tick(self) -> None:
        ready, session = self._background.ready, self._session
        if session:
            session.tick()
        if session and session.active and self._outputs:
            self._outputs.redraw(session.pipeline)
            if ready and not self._announced:
                self._announced = True
                self.get_logger().info("Ready to localize")
        self._reporter.update(session.pipeline.status if session and session.active else Status.WAITING)

    def _on_result(self, result: Result) -> None:
        if self._session and self._outputs:
            self._outputs.publish(result, self._session.pipeline)
            if result.pose:
                self._odom = result.odom
            self._reporter.update(self._session.pipeline.status)

    def _diagnose(self) -> Diagnostics:
        if not (self._session and self._session.active):
            missing = "a lifecycle manager to activate this node (autostart_node does without one)"
        elif not self._background.ready:
            missing = "the kernels, which are compiled on the first run after an install"
        else:
            return self._session.pipeline.diagnostics()
        return Diagnostics(Level.WARN, f"Waiting for {missing}", {"status": "waiting", "missing": missing})

    # Lifecycle

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._open_session(self.parameters)
        except Exception as error:  # rclpy would swallow it.
            why = error if isinstance(error, InputError) else traceback.format_exc()
            self.get_logger().error(f"Cannot configure: {why}")
            return FAILURE
        self._outputs = Outputs(self)
        if self.parameters.bond_heartbeat_period > 0:
            try:
                from ckis_ros.ros.bond import Bond
            except ImportError:
                self.get_logger().warning(
                    "The package bond is not installed, so Nav2's lifecycle manager needs bond_timeout: 0.0"
                )
            else:
                self._bond = Bond(self, self.parameters.bond_heartbeat_period)
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._session
        self._session.active = True
        self._announced = False
        if self._bond:
            self._bond.start()
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self._bond:
            self._bond.stop()
        if self._session and self._session.active:
            self._session.active = False
            self.get_logger().info("Deactivating")
            self._reporter.update(Status.WAITING, log=False)
            self._session.pipeline.save(wait=True)
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self._session:
            self._remember(self._session)
            self._session.disconnect()
        for part in (self._outputs, self._bond):
            if part:
                part.destroy()
        self._session = self._outputs = self._bond = None
        return SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def on_error(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_shutdown(state)

    def _remember(self, session: Session) -> None:
        """Keep the belief for the next session. A robot that is lost has none, but has still moved on."""
        self._remembered = session.pipeline.export()
        self._has_run |= bool(self._remembered or session.pipeline.updates)

    def _open_session(self, parameters: Parameters, running: bool = False) -> None:
        """Replaces any session, unless this raises InputError. `running` is a swap, and not a reset."""
        carry_on = self._has_run and (running or not parameters.always_reset_initial_pose)
        if carry_on:
            parameters = parameters.updated({"set_initial_pose": False})
        session = Session(self, self._dispatcher, self._background, parameters, self._on_result)
        self.get_logger().info(f"The random seed is {session.pipeline.seed}")
        if carry_on and self._remembered:
            try:
                session.pipeline.resume(self._remembered, odom=self._odom)
            except InputError as error:
                self.get_logger().warning(f"Not keeping the last pose: {error}")
        if self._session:
            session.active = self._session.active
            self._session.disconnect()
        self._session = session
        session.connect()

    # Parameters

    def _on_parameters(self, requests: list[Parameter]) -> SetParametersResult:
        try:
            self._change(requested_changes(requests))
        except InputError as error:
            self.get_logger().warning(f"Refused a change: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _change(self, changes: dict[str, Any]) -> None:
        parameters, session = self.parameters.updated(changes), self._session
        changed = [name for name in changes if parameters.get(name) != self.parameters.get(name)]
        if (
            not (session and session.active)
            and parameters.set_initial_pose
            and any(n.startswith(_START_POSE) for n in changes)
        ):
            self._has_run = False  # As in AMCL, the new pose applies on activation.
            if session:
                self._open_session(parameters)
        elif session and any(needs_restart(name) and not name.startswith(_ONLY_AT_START) for name in changed):
            self._remember(session)
            self._open_session(parameters, running=True)
        elif session:
            session.pipeline.set_parameters(parameters)
        self.parameters = parameters
        if superseded := [name for name in parameters.superseded() if name in changed]:
            self.get_logger().info(f"Superseded, and without effect: {', '.join(superseded)}")
