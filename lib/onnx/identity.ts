import { elementNumber } from './elements.js';
import { unaryNode } from './rewrite.js';
import { GRAPH, intField, MODEL, messageField, OPSET, stringField, TYPE, VALUE } from './wire.js';

/** y = x, for any shape, in a form that every version reads. */
export function identityModel(type: string): Uint8Array {
  const typed = messageField(VALUE.type, messageField(TYPE.tensor, intField(TYPE.element, elementNumber(type))));
  return Buffer.concat([
    ...intField(MODEL.irVersion, 8),
    ...messageField(MODEL.opsets, intField(OPSET.version, 17)),
    ...messageField(
      MODEL.graph,
      stringField(GRAPH.name, 'tensordump'),
      messageField(GRAPH.inputs, stringField(VALUE.name, 'x'), typed),
      unaryNode('Identity', 'x', 'y'),
      messageField(GRAPH.outputs, stringField(VALUE.name, 'y'), typed),
    ),
  ]);
}
