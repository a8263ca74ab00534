// The machine's programs that tests run. What it lacks is unpacked into the cache.
import { delimiter, dirname, join } from 'node:path';
import { cacheFolder, findNats, findPostgres, locate } from '#servers';
import { findChromium } from '#testing/chromium';
import { findS3Server } from '#testing/s3-server';

const TOOLS = [
  { program: 'python3', package: 'python3', version: /^Python 3\.(9|\d\d)\./, need: 'Python 3.9 or later' },
  { program: 'git', package: 'git', version: /^git version/, need: 'git' },
  { program: 'script', package: 'bsdutils', version: /util-linux/, need: "util-linux's script" },
];

const prepend = (variable, folders) =>
  (process.env[variable] = [folders, process.env[variable]].filter(Boolean).join(delimiter));

/** Tests and their tasks call these by name. Without one, only the tests that need it fail. */
export async function putToolsOnPath() {
  for (const { version, ...tool } of TOOLS) {
    const found = await locate({
      ...tool,
      folders: (root) => [join(root, 'usr/bin')],
      accepts: (printed) => version.test(printed),
      advice: `sudo apt-get install ${tool.package}`,
    }).catch((error) => console.error(`berth: ${error.message}`));
    if (!found?.command.startsWith(cacheFolder())) continue;
    prepend('PATH', dirname(found.command));
    for (const [variable, folders] of Object.entries(found.env)) prepend(variable, folders);
  }
}

/** Or else the first tests would each download the same ones. A test reports what is still missing. */
export const fetchServers = () =>
  Promise.allSettled([findPostgres(), findNats(), findChromium(), findS3Server()]);
