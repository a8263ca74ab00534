// The machine's programs that tests run. What it lacks is unpacked into the cache.
import { delimiter, dirname, join } from 'node:path';
import { cacheFolder, condaForge, findNats, findPostgres, locate, updatedDebian } from '#servers';
import { findBusybox, findRegistry } from '#testing';
import { findChromium } from '#testing/chromium';
import { findS3Server } from '#testing/s3-server';

const TOOLS = [
  { program: 'python3', package: 'python3', version: /^Python 3\.(9|\d\d)\./, need: 'Python 3.9 or later' },
  { program: 'git', package: 'git', version: /^git version/, need: 'git' },
  { program: 'jq', package: 'jq', version: /^jq-/, need: 'jq' },
  { program: 'script', package: 'bsdutils', version: /util-linux/, need: "util-linux's script" },
  { program: 'skopeo', package: 'skopeo', version: /^skopeo version/, need: 'skopeo' },
  { program: 'umoci', package: 'umoci', version: /^umoci version/, need: 'umoci' },
  {
    program: 'bwrap',
    package: 'bubblewrap',
    source: updatedDebian,
    otherwise: { package: 'bubblewrap>=0.12', source: condaForge },
    version: /^bubblewrap (0\.(1[2-9]|[2-9]\d)|[1-9])/,
    need: 'bubblewrap 0.12 or later',
  },
];

const prepend = (variable, folders) =>
  (process.env[variable] = [folders, process.env[variable]].filter(Boolean).join(delimiter));

async function find({ version, otherwise, ...tool }) {
  const wanted = {
    ...tool,
    folders: (root) => [join(root, 'usr/bin'), join(root, 'bin')],
    accepts: (printed) => version.test(printed),
    advice: `sudo apt-get install ${tool.package}`,
  };
  try {
    return await locate(wanted);
  } catch (error) {
    const found = otherwise && (await locate({ ...wanted, ...otherwise }).catch(() => undefined));
    if (!found) console.error(`berth: ${error.message}`);
    return found;
  }
}

/** Tests, their workers and their tasks call these by name. Without one, only the tests that need it fail. */
export async function putToolsOnPath() {
  for (const found of await Promise.all(TOOLS.map(find))) {
    if (!found?.command.startsWith(cacheFolder())) continue;
    prepend('PATH', dirname(found.command));
    for (const [variable, folders] of Object.entries(found.env)) prepend(variable, folders);
  }
}

/** Or else the first tests would each download the same ones. A test reports what is still missing. */
export const fetchServers = () =>
  Promise.allSettled([
    findPostgres(),
    findNats(),
    findChromium(),
    findS3Server(),
    findRegistry(),
    findBusybox(),
  ]);
