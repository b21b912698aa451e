"""Start the executor, and run each stage with timing and progress reports."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
from threadpoolctl import threadpool_limits

from lsa_pipeline.pipeline.context import BuildOptions, StageContext
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor


class StageLauncher(Protocol):
    """Calls a stage on behalf of an orchestrator.

    `inputs` are the arguments already bound to `stage`. Those that are results of earlier stages (by
    identity) are its dependencies.
    """

    def __call__[Result](
        self, name: str, stage: Callable[[], Result], inputs: Sequence[object]
    ) -> Result: ...


@dataclass(frozen=True)
class StageRunner:
    """Runs the stages of one build. `timings` accumulates the seconds by stage name."""

    context: StageContext
    launch_stage: StageLauncher | None = None
    timings: dict[str, float] = field(default_factory=dict)

    def run[*Inputs, Result](
        self, name: str, stage: Callable[[StageContext, *Inputs], Result], *inputs: *Inputs
    ) -> Result:
        """Return `stage(context, *inputs)`, and report it as the stage `name`."""

        def run_timed() -> Result:
            self.context.progress.start_stage(name)
            start_time = time.perf_counter()
            result = stage(self.context, *inputs)
            # The allocator would retain freed memory, and add it to the next stage's peak.
            pa.system_memory_pool().release_unused()
            seconds = time.perf_counter() - start_time
            self.timings[name] = round(self.timings.get(name, 0) + seconds, 3)
            self.context.progress.finish_stage(name, seconds)
            return result

        return self.launch_stage(name, run_timed, inputs) if self.launch_stage else run_timed()


@contextmanager
def open_executor(options: BuildOptions) -> Iterator[Executor]:
    """Start the executor that `options` selects. BLAS gets one thread, since the tasks occupy every core."""
    with closing(_create_executor(options)) as executor, threadpool_limits(1, "blas"):
        yield executor


def _create_executor(options: BuildOptions) -> Executor:
    if not (options.workers or options.scheduler):
        return ThreadExecutor()
    # Importing dask.distributed is slow, and a build on threads does not need it.
    from lsa_pipeline.pipeline.executors.dask_cluster import DaskExecutor

    return DaskExecutor(processes=options.workers, scheduler=options.scheduler)
