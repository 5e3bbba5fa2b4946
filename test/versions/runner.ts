// The tests of the set-up files, once for each version of a test runner. As one file, they share one install.
import '../testing/dumps.test.js';
import '../testing/matchers.test.js';
import '../testing/runtimes.test.js';
import '../testing/types.test.js';
