// Jobs that run a recorded step again and write it into a new run.
import { messageOf } from '../errors.js';
import { ONNX_RUN } from '../native/nan-use.js';
import type { Value } from '../onnx/elements.js';
import { graphsIn } from '../onnx/lineage.js';
import { TensorDumpCollector } from '../record/collector.js';
import { withLabel } from '../record/label.js';
import type { Step } from '../record/recorder.js';
import type { Float16Advice } from '../replayed.js';
import { mainFrame } from '../runtimes/onnx/frame.js';
import { identityOf } from '../runtimes/onnx/identity.js';
import { ModelSource } from '../runtimes/onnx/source.js';
import { captureInto } from '../runtimes/registry.js';
import { Float16Device } from './float16/device.js';
import { NodeRunner } from './node-runner.js';
import { type ModelJob, ownData, type Report, runModel } from './run-model.js';
import { loadRuntime } from './runtime.js';
import { Stepper } from './stepper.js';

export interface RecordJob extends ModelJob {
  readonly dir: string;
  readonly runId: string;
  /** The stream of the parent process. */
  readonly supervisor: string;
  /** The new step takes the place of the recorded one, so that `diff` pairs them. */
  readonly place: {
    readonly model: string;
    readonly step: number;
    readonly rank: number;
    readonly label: string | null;
  };
  readonly timeoutMs: number;
  readonly precision?: 'float16';
}

export interface Recorded {
  /** The runtime's error, if the step failed. */
  readonly error?: string;
  readonly advice?: Float16Advice;
}

/** Gives its one step the recorded name, number and label, and reports each task of it. */
class ReplayCollector extends TensorDumpCollector {
  hasBegun = false;

  constructor(
    private readonly job: RecordJob,
    private readonly onTask: () => void = () => {},
  ) {
    const { dir, runId, supervisor, place } = job;
    super({ dir, runId, rank: place.rank, hangWarningMs: 0 }, { supervisor });
    this.countFrom(place.model, place.step);
  }

  override beginStep(): Step {
    this.hasBegun = true;
    const { model, label } = this.job.place;
    const step = withLabel(label ?? '', () => super.beginStep(model));
    const beginTask = step.beginTask.bind(step);
    step.beginTask = (name, options) => {
      this.onTask();
      // The adapter names the run's task after the file, which may be another than the recorded one.
      return beginTask(options?.op === ONNX_RUN ? model : name, options);
    };
    return step;
  }

  /** An error before the step has begun, as from a model that does not load, is thrown. */
  async closeAfter(work: () => Promise<Recorded>): Promise<Recorded> {
    try {
      return await work();
    } catch (error) {
      if (!this.hasBegun) throw error;
      return { error: messageOf(error) };
    } finally {
      await this.finalize();
    }
  }
}

/** Runs the model as the program did, and records it as `tensordump run` would. */
export function recordWhole(job: RecordJob, report: Report): Promise<Recorded> {
  let done = 0;
  // Once the real run is over, the adapter loads the model again for its inner values.
  const collector = new ReplayCollector(job, () => report({ done: done++, loading: done > 1 }));
  return collector.closeAfter(async () => {
    captureInto({ collector: () => collector }).loaded(job.runtime.name, loadRuntime(job.runtime), job.runtime.file);
    await runModel(job, report);
    return {};
  });
}

/** Runs each node by itself. In the model's own precision it then runs the whole model, which may be what crashes. */
export function recordByNode(job: RecordJob, report: Report): Promise<Recorded> {
  const collector = new ReplayCollector(job);
  return collector.closeAfter(async () => {
    const runner = await NodeRunner.open(job);
    const device = job.precision && new Float16Device(runner);
    const { name, version } = job.runtime;
    const session = identityOf(new ModelSource([job.model, job.options]), { name, version });
    const total = graphsIn(runner.model.graph).reduce((sum, { nodes }) => sum + nodes.length, 0);
    const step = collector.beginStep();
    const onNode = (done: number) => report({ done, total });
    const stepper = new Stepper({
      runner,
      arithmetic: device ?? runner,
      collector,
      step,
      timeoutMs: job.timeoutMs,
      onNode,
    });
    const task = step.beginTask(job.place.model, { op: ONNX_RUN, inputs: stepper.tensorsOf(job.feeds), session });
    try {
      const feeds = [...job.feeds].map(([key, value]): [string, Value] => {
        const copy = { ...value, data: ownData(value) };
        return [key, device?.feed(copy) ?? copy];
      });
      const frame = mainFrame(runner.model, new Map(feeds));
      await stepper.runGraph(frame);
      if (!device) {
        collector.note(
          'every node ran by itself. Then the whole model was loaded and run, with the options of its session',
        );
        await runModel(job, report);
      }
      task.end([]);
      return { advice: device?.advice(frame) };
    } catch (error) {
      task.fail(error);
      throw error;
    } finally {
      step.end();
    }
  });
}
