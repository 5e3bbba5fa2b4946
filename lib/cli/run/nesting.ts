// A run inside another is a run of its own. All that it takes from the outer one is the folder that runs go in.
import { TensorDumpCollector } from '../../record/collector.js';
import { dropRunVariables, SUPERVISOR_VARIABLE } from '../../record/environment.js';
import { variableOf } from '../../record/options.js';

/** Takes the outer run's settings out of the environment. Returns the way to leave a note in its dump. */
export function leaveOuterRun(): (note: string) => void {
  const { [SUPERVISOR_VARIABLE]: supervisor, [variableOf('dir')]: dir } = process.env;
  const runId = dropRunVariables()[variableOf('runId')];
  return (note) => {
    if (!runId) return;
    const outer = new TensorDumpCollector({ dir, runId, bufferBytes: 1 }, { supervisor });
    outer.note(note);
    outer.finalizeSync();
  };
}
