"""Progress reporting of a build."""

import logging

logger = logging.getLogger("lsa_pipeline")


class Progress:
    """Logs the start and the duration of each stage. A subclass can display progress bars instead."""

    def start_stage(self, stage: str) -> None:
        """Report that `stage` has started."""
        logger.info("%s ...", stage)

    def add_tasks(self, task_count: int) -> None:
        """Add `task_count` to the expected total of the current stage."""

    def complete_task(self) -> None:
        """Report that one task has finished. May be called from any thread."""

    def finish_stage(self, stage: str, seconds: float) -> None:
        """Report that `stage` has finished after `seconds`."""
        logger.info("%s took %.2f s", stage, seconds)
