#!/usr/bin/env node
// The build puts this in the place of main.js. See scripts/bundle-cli.mjs.
import { existsSync, readFileSync } from 'node:fs';
import { Script } from 'node:vm';

const BUNDLE = `${__dirname}/bundle.js`;
const BYTECODE = `${__dirname}/bundle.${process.version}-${process.platform}-${process.arch}.cache`;

const cachedData = existsSync(BYTECODE) ? readFileSync(BYTECODE) : undefined;
new Script(readFileSync(BUNDLE, 'utf8'), { filename: BUNDLE, cachedData }).runInThisContext()(
  exports,
  require,
  __dirname,
  (specifier: string) => import(specifier),
);
