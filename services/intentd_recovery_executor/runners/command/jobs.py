"""The executor's side of the Jobs' folders. All of this blocks on the disk."""

import shutil
import signal
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from intentd_recovery_executor.runners.command import launch
from intentd_recovery_executor.runners.command.state_dir import StateDir, make_folder
from intentd_recovery_executor.runners.command.supervisor import job_folder, processes
from intentd_recovery_executor.runners.command.supervisor.folder import Folder, UnreadableFile
from intentd_recovery_executor.runners.command.supervisor.job_folder import End, Job, JobFolder
from intentd_recovery_executor.runners.protocol import (
    MAX_OUTPUT_CHARACTERS,
    JobPhase,
    JobRef,
    JobSpec,
    JobStatus,
    RunnerUnreachable,
)

_log = structlog.get_logger()
_UNSUPERVISED = "its supervisor is gone, so its exit status is unknown"


class Jobs:
    def __init__(self, state_dir: StateDir) -> None:
        self._state_dir = state_dir

    def prepare(self, spec: JobSpec, command: list[str]) -> JobRef:
        place = self._state_dir.create()
        path = self._state_dir.job(spec.cluster, spec.name)
        if not (path / job_folder.JOB).exists():
            _create(path, Job(uuid.uuid4().hex, command, spec.timeout_seconds, time.time()))
        with JobFolder(path) as folder:
            job = folder.job()
        if job is None:
            raise RunnerUnreachable(f"{path} has no {job_folder.JOB}; remove the folder")
        return JobRef(cluster=spec.cluster, name=spec.name, node=spec.node, place=place, uid=job.uid)

    def start(self, ref: JobRef, not_after: datetime) -> JobStatus:
        if self.inspect(ref).phase is JobPhase.PREPARED:
            launch.start_job(self._state_dir.job(ref.cluster, ref.name), ref.uid, not_after)
        return self.inspect(ref)

    def void(self, ref: JobRef) -> JobStatus:
        with self._open(ref) as folder:
            if folder:
                folder.rename(job_folder.UNCLAIMED, job_folder.VOIDED)
            return _status(folder)

    def inspect(self, ref: JobRef) -> JobStatus:
        with self._open(ref) as folder:
            return _status(folder)

    def kill(self, ref: JobRef) -> bool:
        """Have the Job's processes killed, and return whether this host had none left."""
        with self._open(ref) as folder:
            if folder and folder.is_supervised():
                folder.write(job_folder.STOP_REQUESTED)
                return False
            if _status(folder).stopped:  # it has just ended by itself, and may leave a daemon
                return True
            found = False
            for pid in processes.of_job(ref.uid):
                processes.send(pid, signal.SIGKILL)
                found = True
            if folder and not found:
                folder.save(job_folder.END, End(None, _UNSUPERVISED, killed=True)._asdict(), replace=False)
            return not found

    def confirm_stopped(self, ref: JobRef) -> JobStatus:
        with self._open(ref) as folder:
            if folder:
                folder.write(job_folder.STOP_CONFIRMED)
            return _status(folder).model_copy(update={"stopped": True})

    def delete(self, cluster: str, created_before: datetime) -> None:
        for path in self._state_dir.jobs(cluster).glob("*"):
            try:
                if _has_expired(path, created_before.timestamp()):
                    shutil.rmtree(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except UnreadableFile as error:
                _log.warning("keeping a Job's folder that can't be read", cause=str(error))

    @contextmanager
    def _open(self, ref: JobRef) -> Iterator[JobFolder | None]:
        """Give the folder of this very Job, or None if it is missing."""
        if self._state_dir.identity() != ref.place:
            raise RunnerUnreachable(
                f"Job {ref.name} was prepared in another state_dir than {self._state_dir.path}; "
                "give this executor that folder"
            )
        try:
            folder = JobFolder(self._state_dir.job(ref.cluster, ref.name))
        except FileNotFoundError:
            yield None
            return
        with folder:
            job = folder.job()
            yield folder if job and job.uid == ref.uid else None


def _create(path: Path, job: Job) -> None:
    """Let the folder appear whole or not at all. If another replica's appears first, that one stands."""
    make_folder(path.parent)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=path.parent))
    try:
        with Folder(draft) as folder:
            folder.save(job_folder.JOB, job._asdict())
            folder.write(job_folder.UNCLAIMED)
        with Folder(path.parent) as parent:
            parent.rename(draft.name, path.name)
    except OSError:
        if not path.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _status(folder: JobFolder | None) -> JobStatus:
    if folder is None or (job := folder.job()) is None or (claim := folder.claim()) is None:
        return JobStatus(phase=JobPhase.MISSING, reason="its folder was deleted")
    if claim == job_folder.UNCLAIMED:
        return JobStatus(phase=JobPhase.PREPARED)
    if claim == job_folder.VOIDED:
        return JobStatus(phase=JobPhase.VOIDED, stopped=True)
    # A supervisor writes the output, then the end, then leaves. Reading in reverse gives a true picture.
    supervised = folder.is_supervised()
    end = folder.end()
    output = (folder.read(job_folder.OUTPUT) or b"").decode(errors="replace")[-MAX_OUTPUT_CHARACTERS:]
    started_at = datetime.fromtimestamp(start.started_at, UTC) if (start := folder.start()) else None
    running = JobStatus(
        phase=JobPhase.RUNNING,
        started_at=started_at,
        deadline=started_at + timedelta(seconds=job.timeout_seconds) if started_at else None,
        reason="" if supervised else _UNSUPERVISED,
        output=output,
    )
    if end is None:
        return running
    failed_by_itself = bool(end.exit_code) and not end.killed
    return running.model_copy(
        update={
            "phase": JobPhase.SUCCEEDED if end.exit_code == 0 and not end.killed else JobPhase.FAILED,
            "stopped": not end.killed or folder.has(job_folder.STOP_CONFIRMED),
            "exit_code": end.exit_code,
            "reason": (launch.last_line(output) if failed_by_itself else "") or end.reason,
        }
    )


def _has_expired(path: Path, created_before: float) -> bool:
    """A killed Job expires unconfirmed too: once missing, it still isn't taken for stopped."""
    with JobFolder(path) as folder:
        job = folder.job()
        if job is None:  # left by a crash half-way through creating or deleting it
            return path.stat().st_mtime < created_before
        if job.created_at >= created_before:
            return False
        folder.rename(job_folder.UNCLAIMED, job_folder.VOIDED)
        return _status(folder).stopped or not (folder.is_supervised() or any(processes.of_job(job.uid)))
