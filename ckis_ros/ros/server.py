"""What the node does in each lifecycle state. It only translates: the pipeline holds the logic."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter

from ckis_ros.errors import InputError
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.numerics import compile_cache
from ckis_ros.pipeline.channels.channel import list_inputs
from ckis_ros.pipeline.parameters.values import Parameters, needs_restart
from ckis_ros.pipeline.reporting.status import IDLE
from ckis_ros.pipeline.results import Diagnostics, Level, Result
from ckis_ros.pipeline.tf.own_odometry import OwnOdometry
from ckis_ros.ros.background import Background
from ckis_ros.ros.configuration import declare_parameters, requested_changes
from ckis_ros.ros.dispatcher import Dispatcher
from ckis_ros.ros.faults import Faults
from ckis_ros.ros.lifecycle import ManagedNode
from ckis_ros.ros.outputs import Outputs
from ckis_ros.ros.reporter import Reporter
from ckis_ros.ros.services import Services
from ckis_ros.ros.session import Session

if TYPE_CHECKING:
    from ckis_ros.ros.bond import Bond

TICK = 0.2  #: Seconds between rounds of housekeeping, and the longest that a signal goes unnoticed.

_START_POSE = ("set_initial_pose", "initial_pose.")
_ONLY_AT_START = (*_START_POSE, "initialize_at_saved_pose", "autostart_node", "bond_heartbeat_period")


class LocalizationServer:
    """Makes a node stand in for nav2_amcl. Drive it with `spin_once`, not with an executor."""

    def __init__(self, node: ManagedNode) -> None:
        """Raises InputError for a bad parameter."""
        self._node, self._log = node, node.get_logger()
        self.parameters = declare_parameters(node)
        node.add_on_set_parameters_callback(self._on_parameters)
        node.transitions = {
            "configure": self._configure,
            "activate": self._activate,
            "deactivate": self._deactivate,
            "cleanup": self._clean_up,
            "shutdown": self._shut_down,
        }
        self._background = Background()
        with suppress(InputError):  # Configuring reports it.
            self._background.load_for(list_inputs(self.parameters), self.parameters.space)
        self._services = Services(node)
        self._dispatcher = Dispatcher(node, self._services.called)
        self._faults = Faults(node)
        self._reporter = Reporter(node, self._diagnose, self._faults, self._dispatcher.now)
        self._session: Session | None = None
        self._outputs: Outputs | None = None
        self._bond: Bond | None = None
        self._has_run = False  # Whether the pose in the parameters is out of date.
        self._remembered: dict[str, Any] | None = None
        self._odom: Rigid | None = None  # As of the last pose that was published.
        self._own_odometry: OwnOdometry | None = None  # The last session's, for the next to carry on.
        self._announced = False
        self._ticked = 0.0

    def spin_once(self) -> None:
        self._services.answer()
        session = self._session
        timeout = session.limit_wait_for_imu(TICK) if session else TICK
        self._dispatcher.spin_once(timeout, eager=session is not None and session.pipeline.awaits_transforms)
        if time.monotonic() - self._ticked >= 0.9 * TICK:
            self._ticked = time.monotonic()
            self._tick()

    def close(self) -> None:
        self._services.close()
        self._shut_down()

    def _tick(self) -> None:
        ready, session = self._background.ready, self._session
        if session:
            session.tick()
        if session and session.active and self._outputs:
            self._outputs.redraw(session.pipeline)
            # Loading from the cache is over too soon to matter.
            if session.is_loading and compile_cache.missed:
                self._outputs.publish_given_pose(session.pipeline)
            if coasted := session.coast():
                self._outputs.publish_transform(coasted, session.pipeline)
            if ready and not self._announced:
                self._announced = True
                self._log.info("Ready to localize")
        self._reporter.update(session.pipeline.status if session and session.active else IDLE)

    def _on_result(self, result: Result) -> None:
        if self._session and self._outputs:
            self._outputs.publish(result, self._session.pipeline)
            if result.pose:
                self._odom = result.odom
            self._reporter.update(self._session.pipeline.status)

    def _diagnose(self) -> Diagnostics:
        if not (self._session and self._session.active):
            missing = "a lifecycle manager to activate this node (autostart_node does without one)"
        elif self._session.is_loading:
            compiled = "compiled (`ckis compile` does that in advance)"
            missing = f"the filter to be {compiled if compile_cache.missed else 'loaded'}"
        else:
            return self._session.pipeline.diagnostics()
        return Diagnostics(Level.WARN, f"Waiting for {missing}", {"status": "waiting", "missing": missing})

    # Lifecycle

    def _configure(self) -> None:
        self._open_session(self.parameters)
        assert self._session
        self._outputs = Outputs(self._node, self._faults)
        self._outputs.advertise(self._session.pipeline)
        if self.parameters.bond_heartbeat_period > 0:
            try:
                from ckis_ros.ros.bond import Bond
            except ImportError:
                self._log.warning(
                    "The package bond is not installed, so Nav2's lifecycle manager needs bond_timeout: 0.0"
                )
            else:
                self._bond = Bond(self._node, self.parameters.bond_heartbeat_period)

    def _activate(self) -> None:
        assert self._session
        self._session.active = True
        self._announced = False
        if self._bond:
            self._bond.start()

    def _deactivate(self) -> None:
        if self._bond:
            self._bond.stop()
        if self._session and self._session.active:
            self._session.active = False
            self._session.pipeline.pause()
            self._log.info("Deactivating")
            self._reporter.update(IDLE, log=False)
            self._session.pipeline.save(wait=True)

    def _clean_up(self) -> None:
        if self._session:
            self._remember(self._session)
            self._session.disconnect()
        for part in (self._outputs, self._bond):
            if part:
                part.destroy()
        self._session = self._outputs = self._bond = None

    def _shut_down(self) -> None:
        self._deactivate()
        self._clean_up()

    def _remember(self, session: Session) -> None:
        """Keep the belief for the next session. A robot that is lost has none, but has still moved on."""
        self._remembered = session.pipeline.export()
        self._has_run |= bool(self._remembered or session.pipeline.updates)

    def _open_session(self, parameters: Parameters, running: bool = False) -> None:
        """Replaces any session, unless this raises InputError. `running` is a swap, and not a reset."""
        carry_on = self._has_run and (running or not parameters.always_reset_initial_pose)
        if carry_on:
            parameters = parameters.updated({"set_initial_pose": False})
        same_map = self._session and self._session.map_file == parameters.map_file
        session = Session(
            self._node,
            self._dispatcher,
            self._background,
            self._faults,
            parameters,
            self._on_result,
            self._session if same_map else None,
        )
        self._log.info(f"The random seed is {session.pipeline.seed}")
        if carry_on and self._remembered:
            try:
                session.pipeline.resume(self._remembered, odom=self._odom)
            except InputError as error:
                self._log.warning(f"Not keeping the last pose: {error}")
        if self._session:
            session.active = self._session.active
            self._session.disconnect()
        own = session.pipeline.own_odometry
        if own and self._own_odometry:
            own.continue_from(self._own_odometry)
        self._session, self._own_odometry = session, own
        if self._outputs:
            self._outputs.advertise(session.pipeline)
        session.connect()

    # Parameters

    def _on_parameters(self, requests: list[Parameter]) -> SetParametersResult:
        try:
            self._change(requested_changes(requests))
        except InputError as error:
            self._log.warning(f"Refused a change: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        except Exception as error:
            self._faults.internal_error(error, "changing parameters")
            return SetParametersResult(successful=False, reason=f"internal error: {error!r}")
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
            self._log.info(f"Superseded, and without effect: {', '.join(superseded)}")
