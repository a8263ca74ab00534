import { execute, onPath } from '../process/program.js';
import type { PackageSource } from './cache.js';

/** For what Debian does not have. The folder is moved afterwards, so it suits only programs that allow that. */
export const condaForge: PackageSource = {
  isAvailable: () => onPath('micromamba').length > 0,
  async unpack(name, root, scratch) {
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    await execute({
      command: 'micromamba',
      args: ['create', '--yes', '--quiet', '--root-prefix', scratch, '--prefix', root, ...channel, name],
      env: { MAMBA_REGISTER_ENVS: 'false' },
    });
  },
};
