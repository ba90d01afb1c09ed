"""One Claude Code memory on all your machines.

Every function takes a `Machine`, returns a typed report and never prints. Names are imported when first
used, because a round runs at every conversation's start and end.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memsync.commands.brain import BrainReport as BrainReport
    from memsync.commands.brain import PromoteReport as PromoteReport
    from memsync.commands.brain import name_project as name_project
    from memsync.commands.brain import promote as promote
    from memsync.commands.brain import refresh_brain as refresh_brain
    from memsync.commands.encryption import encrypt as encrypt
    from memsync.commands.encryption import get_key as get_key
    from memsync.commands.encryption import set_key as set_key
    from memsync.commands.garden import GardenCall as GardenCall
    from memsync.commands.garden import GardenReport as GardenReport
    from memsync.commands.garden import run_garden as run_garden
    from memsync.commands.handoff import Arrival as Arrival
    from memsync.commands.handoff import HandoffReport as HandoffReport
    from memsync.commands.handoff import PickupReport as PickupReport
    from memsync.commands.handoff import handoff as handoff
    from memsync.commands.handoff import pickup as pickup
    from memsync.commands.health.doctor import doctor as doctor
    from memsync.commands.health.status import status as status
    from memsync.commands.history.allow import allow as allow
    from memsync.commands.history.devices import DeviceInfo as DeviceInfo
    from memsync.commands.history.devices import DevicesReport as DevicesReport
    from memsync.commands.history.devices import devices as devices
    from memsync.commands.history.devices import rename_device as rename_device
    from memsync.commands.history.devices import retire_device as retire_device
    from memsync.commands.history.diff import diff as diff
    from memsync.commands.history.forget import forget as forget
    from memsync.commands.history.log import LoggedChange as LoggedChange
    from memsync.commands.history.log import log as log
    from memsync.commands.history.restore import confirm_deletion as confirm_deletion
    from memsync.commands.history.restore import restore as restore
    from memsync.commands.history.undo import UndoReport as UndoReport
    from memsync.commands.history.undo import undo as undo
    from memsync.commands.install.install import install as install
    from memsync.commands.install.uninstall import uninstall as uninstall
    from memsync.commands.install.uninstall import uninstall_all as uninstall_all
    from memsync.commands.migrate import migrate as migrate
    from memsync.commands.notes import ListedProject as ListedProject
    from memsync.commands.notes import Note as Note
    from memsync.commands.notes import list_notes as list_notes
    from memsync.commands.notes import list_projects as list_projects
    from memsync.commands.notes import read_note as read_note
    from memsync.commands.projects.ignore import ignore as ignore
    from memsync.commands.projects.ignore import unignore as unignore
    from memsync.commands.projects.link import link as link
    from memsync.commands.projects.link import unlink as unlink
    from memsync.commands.projects.purge import PurgeReport as PurgeReport
    from memsync.commands.projects.purge import purge as purge
    from memsync.commands.projects.routing import ignore_all as ignore_all
    from memsync.commands.projects.routing import store_here as store_here
    from memsync.commands.projects.routing import store_of as store_of
    from memsync.commands.projects.routing import store_to_purge as store_to_purge
    from memsync.commands.projects.routing import unignore_all as unignore_all
    from memsync.commands.remote import get_remote as get_remote
    from memsync.commands.remote import set_remote as set_remote
    from memsync.commands.reports import Check as Check
    from memsync.commands.reports import DoctorReport as DoctorReport
    from memsync.commands.reports import FileDiff as FileDiff
    from memsync.commands.reports import InstallReport as InstallReport
    from memsync.commands.reports import KeptOut as KeptOut
    from memsync.commands.reports import LogEntry as LogEntry
    from memsync.commands.reports import StatusReport as StatusReport
    from memsync.commands.reports import UninstallReport as UninstallReport
    from memsync.commands.review.listing import Overlap as Overlap
    from memsync.commands.review.listing import OverlapSide as OverlapSide
    from memsync.commands.review.listing import ReviewReport as ReviewReport
    from memsync.commands.review.listing import review as review
    from memsync.commands.review.repeated import Repeated as Repeated
    from memsync.commands.review.settle import settle as settle
    from memsync.commands.search import Hit as Hit
    from memsync.commands.search import SearchReport as SearchReport
    from memsync.commands.search import search as search
    from memsync.commands.search import search_all as search_all
    from memsync.commands.setup.carry import CarryReport as CarryReport
    from memsync.commands.setup.carry import carry as carry
    from memsync.commands.setup.waiting import SecondVersion as SecondVersion
    from memsync.commands.setup.waiting import WaitingUnit as WaitingUnit
    from memsync.commands.setup.waiting import approve as approve
    from memsync.commands.setup.waiting import choose_version as choose_version
    from memsync.commands.stores import doctor_all as doctor_all
    from memsync.commands.stores import install_all as install_all
    from memsync.commands.stores import pull_all as pull_all
    from memsync.commands.stores import status_all as status_all
    from memsync.commands.stores import sync_all as sync_all
    from memsync.commands.sync import pull as pull
    from memsync.commands.sync import push as push
    from memsync.commands.sync import sync as sync
    from memsync.config import Machine as Machine
    from memsync.device.stores import named_store as named_store
    from memsync.device.stores import stores as stores
    from memsync.errors import BusyError as BusyError
    from memsync.errors import MemsyncError as MemsyncError
    from memsync.reports import Change as Change
    from memsync.reports import Problem as Problem
    from memsync.reports import Project as Project
    from memsync.reports import Report as Report
    from memsync.reports import SyncReport as SyncReport

__version__ = "0.3.0"

_MODULES = {
    "config": "Machine",
    "device.stores": "named_store stores",
    "errors": "BusyError MemsyncError",
    "reports": "Change Problem Project Report SyncReport",
    "commands.reports": "Check DoctorReport FileDiff InstallReport KeptOut LogEntry StatusReport UninstallReport",
    "commands.brain": "BrainReport PromoteReport name_project promote refresh_brain",
    "commands.encryption": "encrypt get_key set_key",
    "commands.garden": "GardenCall GardenReport run_garden",
    "commands.handoff": "Arrival HandoffReport PickupReport handoff pickup",
    "commands.health.doctor": "doctor",
    "commands.health.status": "status",
    "commands.history.allow": "allow",
    "commands.history.devices": "DeviceInfo DevicesReport devices rename_device retire_device",
    "commands.history.forget": "forget",
    "commands.history.diff": "diff",
    "commands.history.log": "LoggedChange log",
    "commands.history.restore": "confirm_deletion restore",
    "commands.history.undo": "UndoReport undo",
    "commands.install.install": "install",
    "commands.install.uninstall": "uninstall uninstall_all",
    "commands.migrate": "migrate",
    "commands.notes": "ListedProject Note list_notes list_projects read_note",
    "commands.projects.ignore": "ignore unignore",
    "commands.projects.link": "link unlink",
    "commands.projects.purge": "PurgeReport purge",
    "commands.projects.routing": "ignore_all store_here store_of store_to_purge unignore_all",
    "commands.remote": "get_remote set_remote",
    "commands.review.listing": "Overlap OverlapSide ReviewReport review",
    "commands.review.repeated": "Repeated",
    "commands.review.settle": "settle",
    "commands.search": "Hit SearchReport search search_all",
    "commands.setup.carry": "CarryReport carry",
    "commands.setup.waiting": "SecondVersion WaitingUnit approve choose_version",
    "commands.stores": "doctor_all install_all pull_all status_all sync_all",
    "commands.sync": "pull push sync",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'memsync' has no attribute {name!r}")
        return getattr(__import__(f"memsync.{_HOMES[name]}", fromlist=[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
