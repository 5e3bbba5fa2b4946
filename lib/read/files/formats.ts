import { extname } from 'node:path';
import * as npy from './npy.js';
import * as npz from './npz.js';
import * as onnx from './onnx.js';
import * as safetensors from './safetensors.js';
import type { FileSource, Input } from './source.js';
import type { ReadOptions, TensorHeader } from './tensor.js';

/** What a format's file exports. */
export interface FileFormat<Location = unknown> {
  /** Reads and checks the headers. */
  read(file: Input, options: ReadOptions): Iterable<TensorHeader<Location>>;
  /** A tensor's values: row-major and little-endian, one element a byte if they are narrower. */
  valuesOf(file: Input, header: TensorHeader<Location>): FileSource;
}

const FORMATS: Record<string, FileFormat> = { '.npy': npy, '.npz': npz, '.safetensors': safetensors, '.pb': onnx };

const PICKLE =
  'such a file is a Python pickle, which can run code and is never loaded. ' +
  'Save the tensors with safetensors.torch.save_file or numpy.savez instead.';

/** By extension: what to do about files that people try and that are not read. */
const ADVICE: Record<string, string> = {
  '.pt': PICKLE,
  '.pth': PICKLE,
  '.ckpt': PICKLE,
  '.pkl': PICKLE,
  '.bin':
    'a .bin file is either a Python pickle, which is never loaded, or raw bytes with no dtype or shape. ' +
    'Save the tensors with safetensors.torch.save_file or numpy.savez instead.',
  '.onnx':
    'this is a whole ONNX model, not its tensors. Record a run of it with "tensordump run -- node app.js", ' +
    'or save tensors with onnx.save_tensor as .pb files.',
};

const extensionOf = (path: string): string => extname(path).toLowerCase();

export const formatOf = (path: string): FileFormat | undefined => FORMATS[extensionOf(path)];

export const adviceFor = (path: string): string | undefined => ADVICE[extensionOf(path)];
