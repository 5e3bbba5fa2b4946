import { extname } from 'node:path';
import { readNpy } from './npy.js';
import { readNpz } from './npz.js';
import { readTensorProto } from './onnx.js';
import { readSafetensors } from './safetensors.js';
import type { Input } from './source.js';
import type { ReadOptions, TensorHeader } from './tensor.js';

/** Reads and checks a file's headers. */
type FileFormat = (file: Input, options: ReadOptions) => Iterable<TensorHeader>;

const FORMATS: Record<string, FileFormat> = {
  '.npy': readNpy,
  '.npz': readNpz,
  '.safetensors': readSafetensors,
  '.pb': readTensorProto,
};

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
