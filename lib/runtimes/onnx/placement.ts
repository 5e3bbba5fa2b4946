// Finds the nodes that ONNX Runtime gives to the CPU in a session of another provider. Only a profile tells, so the
// session's first run is profiled.
import { closeSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Handler } from './backend.js';
import { withTemporaryModel } from './model-file.js';
import type { SessionOptions } from './source.js';

interface ProfileEvent {
  readonly name: string;
  readonly args?: { readonly provider?: string };
}

const nodesOnCpuIn = (profile: readonly ProfileEvent[]): string[] =>
  profile
    .filter(({ args }) => args?.provider === 'CPUExecutionProvider')
    .map(({ name }) => name.replace(/_kernel_time$/, ''));

/** Opens a session that has `nodesOnCpu` after its first run. */
export function loadProfiled(load: (options: SessionOptions) => Promise<Handler>): Promise<Handler> {
  return withTemporaryModel(async (profileFilePrefix) => {
    const handler = await load({ enableProfiling: true, profileFilePrefix });
    // The runtime has the file open. Its name goes now, so that a crash leaves nothing behind.
    const folder = dirname(profileFilePrefix);
    let fd: number | undefined = openSync(join(folder, readdirSync(folder)[0]), 'r');
    const nodesOnCpu = new Set<string>();
    const endProfile = (): void => {
      if (fd === undefined) return;
      try {
        handler.endProfiling?.();
        for (const name of nodesOnCpuIn(JSON.parse(readFileSync(fd, 'utf8')))) nodesOnCpu.add(name);
      } catch {
        // A full disk must not cost the values.
      }
      closeSync(fd);
      fd = undefined;
    };
    return {
      ...handler,
      nodesOnCpu,
      run: (...args) => handler.run(...args).finally(endProfile),
      dispose() {
        endProfile();
        return handler.dispose();
      },
    };
  });
}
