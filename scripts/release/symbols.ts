import { execFileSync } from 'node:child_process';
import { GLIBC, type Target } from './targets.js';

const ENTRY_POINTS = /^(napi_register_module_v1|node_api_module_get_api_version_v1)$/;
/** zig's C++ library always exports these. -Bsymbolic keeps the addon to its own. */
const NEW_AND_DELETE = /^_Z(n[wa]|d[la])/;
const C_LIBRARY = /^(libc|libm|libpthread|libdl|ld-linux[\w-]*)\.so/;

/** What would keep a Linux prebuild from loading on the oldest system that it is meant for, or beside other addons. */
export function faultsOf(file: string, { libc }: Target): string[] {
  const listing = execFileSync('readelf', ['--wide', '--dynamic', '--dyn-syms', file], { encoding: 'utf8' });
  const faults: string[] = [];
  for (const [, library] of listing.matchAll(/\(NEEDED\).*\[(.+)\]/g)) {
    if (!C_LIBRARY.test(library)) faults.push(`needs ${library}`);
  }
  const symbols = [...listing.matchAll(/ (GLOBAL|WEAK) +\w+ +(\w+) ([^@\s]+)(?:@GLIBC_([\d.]+))?/g)];
  if (!symbols.some(([, , , name]) => ENTRY_POINTS.test(name))) faults.push('has no entry point');
  for (const [, binding, section, name, version] of symbols) {
    if (section !== 'UND') {
      if (!ENTRY_POINTS.test(name) && !NEW_AND_DELETE.test(name)) faults.push(`exports ${name}`);
    } else if (version) {
      if (version.localeCompare(GLIBC, 'en', { numeric: true }) > 0) faults.push(`${name} needs glibc ${version}`);
    } else if (libc === 'glibc' && binding === 'GLOBAL' && !name.startsWith('napi_')) {
      // A shared object links even if a function is missing, which is then left with no version.
      faults.push(`${name} is not in glibc ${GLIBC}`);
    }
  }
  return faults;
}
