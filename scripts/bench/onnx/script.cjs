// What a user would write without tensordump: expose every value, write a file for each, sync.
const { execFileSync } = require('node:child_process');
const { mkdirSync, readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { parseModel } = require('../../../dist/onnx/graph.js');
const { GRAPH, MODEL, messageField, stringField, VALUE } = require('../../../dist/onnx/wire.js');

function withValuesExposed(path) {
  const bytes = readFileSync(path);
  const { graph } = parseModel(bytes);
  const names = graph.nodes.flatMap((node) => node.outputs).filter((name) => !graph.outputs.includes(name));
  const outputs = names.map((name) => messageField(GRAPH.outputs, stringField(VALUE.name, name)));
  return Buffer.concat([bytes, ...messageField(MODEL.graph, ...outputs)]);
}

function writeValues(folder, values) {
  mkdirSync(folder, { recursive: true });
  for (const [name, { data }] of Object.entries(values)) writeFileSync(join(folder, encodeURIComponent(name)), data);
}

/** One sync of the file system is quicker than one of each file. */
const sync = (folder) => execFileSync('sync', ['-f', folder]);

module.exports = { withValuesExposed, writeValues, sync };
