import { extname, join } from 'node:path';
import { TensorDumpError } from '../../errors.js';
import type { Dtype } from '../../tensor/dtypes.js';
import type { Listed } from './folder.js';
import { formatOf, type Reader } from './formats.js';
import { PackedList } from './packed-list.js';
import { bytesAt, FileInput, type Input, refusal } from './source.js';
import { FileTensor, type Found } from './tensor.js';
import { Workspace } from './workspace.js';

const LFS_POINTER = 'version https://git-lfs';

/** Tensors are kept from pass to pass if they are this few or this large, so that their statistics are worked out once. */
const KEPT = { count: 4096, bytes: 2 ** 20 };

interface Row {
  readonly relative: string;
  readonly fileSize: number;
  readonly found: Found;
}

const readerOf = (path: string): Reader => (formatOf(path) as () => Reader)();

/** The tensors of some files below one folder. It holds only what their headers say, and makes them anew in each pass. */
export class Inventory {
  files = 0;
  readonly #workspace = new Workspace();
  readonly #rows = new PackedList<Row>();
  readonly #kept = new Map<number, FileTensor>();
  /** What comes before a file's relative path. */
  readonly #prefix: string;

  /** `dtype` is what opaque bytes are. */
  constructor(
    folder: string,
    private readonly dtype: Dtype | undefined,
  ) {
    this.#prefix = join(folder, '_').slice(0, -1);
  }

  get count(): number {
    return this.#rows.length;
  }

  /** Reads and checks the file's headers. */
  add({ relative, provenance }: Listed): void {
    const file = new FileInput(this.#workspace, this.#prefix + relative);
    this.files++;
    try {
      for (const found of readerOf(relative).read(file, { dtype: this.dtype, provenance }))
        this.#rows.push({ relative, fileSize: file.size, found });
    } catch (error) {
      if (!(error instanceof TensorDumpError && isLfsPointer(file))) throw error;
      throw refusal(file, 'FORMAT', 'it is a Git LFS pointer and not the file itself. Fetch it with "git lfs pull".');
    }
  }

  *tensors(): Generator<FileTensor> {
    let position = 0;
    for (const row of this.#rows) {
      const tensor = this.#kept.get(position) ?? this.#tensorOf(row);
      if (this.count <= KEPT.count || tensor.byteLength >= KEPT.bytes) this.#kept.set(position, tensor);
      position++;
      yield tensor;
    }
  }

  close(): void {
    this.#workspace.close();
  }

  #tensorOf({ relative, fileSize, found }: Row): FileTensor {
    const name = found.provenance?.name ?? found.name ?? relative.slice(0, -extname(relative).length);
    return new FileTensor(found, name, () =>
      readerOf(relative).valuesOf(new FileInput(this.#workspace, this.#prefix + relative, fileSize), found),
    );
  }
}

function isLfsPointer(file: Input): boolean {
  return bytesAt(file, 0, Math.min(file.size, LFS_POINTER.length)).toString() === LFS_POINTER;
}
