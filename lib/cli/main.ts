#!/usr/bin/env node
// Starts program.ts from the chosen command's bundle, which scripts/bundle-cli.mjs makes. Loading and compiling its
// modules one by one would take twice as long as Node takes to start.
import { accessSync, constants, existsSync, readFileSync, renameSync, unlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Script } from 'node:vm';

/** Compiles every function now, and saves the bytecode. */
function compileAndSave(source: string, filename: string, bytecode: string): Script {
  accessSync(dirname(bytecode), constants.W_OK);
  const { setFlagsFromString }: typeof import('node:v8') = require('node:v8');
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  // V8 refuses bytecode that was saved under other flags than it is loaded with.
  setFlagsFromString('--lazy');
  const draft = `${bytecode}.${process.pid}.bytecode`;
  writeFileSync(draft, script.createCachedData(), { flush: true });
  renameSync(draft, bytecode);
  return script;
}

function compile(filename: string): Script {
  const source = readFileSync(filename, 'utf8');
  // V8 tells sources apart only by their length, so the name takes the hash from the bundle's first line.
  const hash = source.slice('// '.length, source.indexOf('\n'));
  const bytecode = `${filename}.${hash}-${process.version}-${process.arch}.bytecode`;
  try {
    if (!existsSync(bytecode)) return compileAndSave(source, filename, bytecode);
    const script = new Script(source, { filename, cachedData: readFileSync(bytecode) });
    if (script.cachedDataRejected) unlinkSync(bytecode);
    return script;
  } catch {
    // The package is read-only, which only costs time.
    return new Script(source, { filename });
  }
}

const [, , command] = process.argv;
const bundle = /^[a-z]+$/.test(command) && join(__dirname, 'bundles', `${command}.js`);
// A script that comes from bytecode cannot import, so this one does it for it.
const importModule = (specifier: string): Promise<unknown> => import(specifier);
if (bundle && existsSync(bundle))
  compile(bundle).runInThisContext()(exports, require, dirname(__dirname), importModule);
else require('./program.js');
