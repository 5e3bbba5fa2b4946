// Builds and runs the C++ tests. Needs CMake and doctest.
// Usage: npm run test:native -- [plain|tsan|asan] [doctest's options]
import { join } from 'node:path';
import { root, run } from './steps.mjs';

/** @type {Record<string, string>} */
const SANITIZERS = { plain: '', tsan: 'thread', asan: 'address,undefined' };

const given = process.argv.slice(2);
const [variant, ...args] = given[0] in SANITIZERS ? given : ['plain', ...given];
const out = join(root, `build-${variant}`);

const sanitize = variant === 'plain' ? [] : [`--CDSANITIZE=${SANITIZERS[variant]}`, '--config', 'None'];
run('cmake-js', ['build', '--out', out, '--log-level', 'warn', '--parallel', '2', ...sanitize]);
run(join(out, 'native_tests'), args);
