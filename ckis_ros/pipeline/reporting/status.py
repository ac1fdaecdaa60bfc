"""The one place where the published status is decided."""

from enum import Enum, auto

from ckis_ros.localization.estimate import Status


class Inputs(Enum):
    """Whether measurements are coming."""

    ALIVE = auto()  #: At least one input has given a usable one lately.
    UNUSABLE = auto()  #: None has, by the stamps of what does arrive.
    STALLED = auto()  #: None has, by the caller's clock: perhaps nothing arrives at all.


class Hold(Enum):
    """Why the gate withholds a pose, whatever the Localizer says of it."""

    NONE = auto()
    RELOCATION = auto()  #: The robot may still be driving on a transform that is now known to be wrong.
    SEARCH = auto()  #: The user has asked for a search, or left the height to be found, and that goes on.


def published_status(
    estimated: Status | None, inputs: Inputs = Inputs.ALIVE, hold: Hold = Hold.NONE
) -> Status:
    """`estimated` is the Localizer's word at the newest stamp; None if no update could be made."""
    if estimated is None or inputs is Inputs.STALLED:
        return Status.WAITING
    if hold is Hold.RELOCATION or (hold is Hold.NONE and estimated is Status.LOST):
        return Status.LOST
    if inputs is Inputs.UNUSABLE:
        return Status.WAITING
    return Status.SEARCHING if hold is Hold.SEARCH else estimated


#: The status of a node that is not localizing.
IDLE = published_status(None)
