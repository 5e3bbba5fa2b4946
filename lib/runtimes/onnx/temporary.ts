import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Lends the path of a model that is not there yet, and removes what was written to it. */
export async function withTemporaryModel<Result>(use: (path: string) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-'));
  try {
    return await use(join(folder, 'model.onnx'));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
