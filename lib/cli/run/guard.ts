// A program. It ends what the command started, when the wrapper has been killed and cannot.
import { endTree } from './tree.js';

void endTree(Number(process.argv[2]), process.argv[3]);
