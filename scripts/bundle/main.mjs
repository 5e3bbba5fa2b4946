import './browser.mjs';
import './commands.mjs';
