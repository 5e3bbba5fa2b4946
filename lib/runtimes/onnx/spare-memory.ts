// How much more memory this process may take before Linux kills one. Other systems swap instead.
import { existsSync, readFileSync } from 'node:fs';
import { freemem, totalmem } from 'node:os';
import { join } from 'node:path';

/** The `memory.stat` of this process's cgroup, in version 1 or 2. A container may see its own group as the root. */
function statisticsFile(): string | undefined {
  const groups = readFileSync('/proc/self/cgroup', 'utf8');
  const [, version1] = /^\d+:memory:(.*)/m.exec(groups) ?? [];
  const [, version2 = ''] = /^0::(.*)/m.exec(groups) ?? [];
  const root = version1 ? '/sys/fs/cgroup/memory' : '/sys/fs/cgroup';
  return [version1 ?? version2, ''].map((group) => join(root, group, 'memory.stat')).find(existsSync);
}

/** A cgroup's use includes its page cache, which fills the group in time, and which the kernel takes back at need. */
function pageCacheBytes(): number {
  const file = statisticsFile();
  const lines = (file ? readFileSync(file, 'utf8') : '').matchAll(/^(?:in)?active_file (\d+)/gm);
  return [...lines].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
}

export function spareMemory(): number {
  if (process.platform !== 'linux') return Infinity;
  const limit = process.constrainedMemory() || Infinity;
  try {
    return limit < totalmem() ? Math.min(freemem(), process.availableMemory() + pageCacheBytes()) : freemem();
  } catch {
    // The cgroup's files cannot be read, as under Node's permission model. All but this process may be page cache.
    return Math.min(freemem(), limit - process.memoryUsage.rss());
  }
}
