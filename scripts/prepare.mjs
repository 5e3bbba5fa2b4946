// Makes all that the package ships. npm runs it to pack or publish, to install from git, and to install a checkout.
import { buildDist } from './dist.mjs';
import { refreshPrebuilds } from './prebuild.mjs';
import { installDependencies, modified } from './steps.mjs';

if (!modified('node_modules/prebuildify')) installDependencies('.');
buildDist();
refreshPrebuilds();
