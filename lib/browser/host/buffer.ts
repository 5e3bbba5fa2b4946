// The bundler takes the global `Buffer` of the shared code from here.
export { Buffer } from 'buffer/';
