// Chromium's SwiftShader is a Vulkan device that needs no GPU.
import { existsSync } from 'node:fs';

const FOLDER = '/usr/lib/chromium';

/** Dawn finds the Vulkan loader only through the library path. */
export const SWIFTSHADER = { VK_ICD_FILENAMES: `${FOLDER}/vk_swiftshader_icd.json`, LD_LIBRARY_PATH: FOLDER };

export const hasWebGpu = existsSync(SWIFTSHADER.VK_ICD_FILENAMES) && process.arch === 'x64';
