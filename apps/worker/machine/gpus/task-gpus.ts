import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatList, MAX_IMAGE_PROBLEM_LENGTH } from '#contracts';
import type { Log } from '#runtime';
import { cudaEntries, type GpuName, type Launch, MIG_INDEXES_PER_CARD } from '../../core/index.js';
import type { SandboxMount } from '../sandbox/sandboxes.js';
import { type CdiCatalog, type CdiDevice, type CdiFolders, GPU_KIND } from './cdi-folders.js';
import type { DeviceFiles } from './device-files.js';
import { type ImageEdits, imageEditsOf, partsOf, sourcesOf } from './image-edits.js';

/** How an attempt reaches its GPUs, and no others. */
export interface GpuAccess {
  /** For its sandbox. They close the device files of other GPUs. */
  covers: SandboxMount[];
  /** For its image. */
  edits?: ImageEdits;
  /** In place of the launch's fixed variables of these names. */
  env?: Record<string, string>;
}

export interface GpuParts {
  files: DeviceFiles;
  cdi: CdiFolders;
  log: Log;
  /** Where to keep the file that covers the others. */
  coverFile: string;
  /** No device file is closed. */
  allowAll: boolean;
}

/** Its index, in the way that NVIDIA's toolkit writes it. */
function placeOf(index: number | undefined): string | undefined {
  if (index === undefined || index < MIG_INDEXES_PER_CARD) return index?.toString();
  return `${Math.floor(index / MIG_INDEXES_PER_CARD) - 1}:${index % MIG_INDEXES_PER_CARD}`;
}

const generate = (file: string): string => `run "sudo nvidia-ctk cdi generate --output=${file}"`;
const titleOf = ({ uuid, index }: GpuName): string => (index === undefined ? `${uuid}` : `GPU ${index}`);

export class TaskGpus {
  constructor(private readonly parts: GpuParts) {}

  /** Rejects if its GPUs cannot enter its image. */
  async accessOf({ attempt, image, openGpus }: Launch, hasSandbox: boolean): Promise<GpuAccess> {
    const { files, log, allowAll } = this.parts;
    const closes = hasSandbox && !allowAll;
    if (!openGpus) return { covers: this.cover(closes ? files.all() : []) };
    if (!closes && !image) return { covers: [] };
    const { own, all } = openGpus;
    await files.learn(all);
    const closed = closes ? this.filesOfOthers(all) : [];
    if (!closed)
      log.warn(
        { attempt },
        "nvidia-smi does not tell which device files are its GPUs', so all are left open",
      );
    const edits = image && (await this.editsOf(all));
    const isConfined = !!edits || !!closed?.length;
    const env = isConfined ? { CUDA_VISIBLE_DEVICES: cudaEntries(own, all).join(',') } : undefined;
    return { covers: this.cover(closed ?? []), edits, env };
  }

  /** Minor numbers and MIG instances can change under a running worker. */
  refresh(): Promise<void> {
    return this.parts.files.refresh();
  }

  /** Why these could not enter an image now, and what to do about it. */
  async imageProblem(gpus: GpuName[]): Promise<string | undefined> {
    try {
      await this.parts.files.learn(gpus);
      await this.editsOf(gpus);
      return undefined;
    } catch (error) {
      return (error as Error).message.replace(/\p{Cc}/gu, ' ').slice(0, MAX_IMAGE_PROBLEM_LENGTH);
    }
  }

  /**
   * With a plain file that is root's and has no permissions. A closed copy of the device would not do: NVIDIA's
   * libraries run nvidia-modprobe, which is setuid and gives such a file its usual mode back.
   */
  private cover(paths: string[]): SandboxMount[] {
    const { coverFile: source } = this.parts;
    if (paths.length > 0 && !existsSync(source)) writeFileSync(source, '', { mode: 0 });
    return paths.map((target) => ({ source, target }));
  }

  /** Nothing if one of the files could be that of these GPUs. */
  private filesOfOthers(gpus: GpuName[]): string[] | undefined {
    const present = this.parts.files.all();
    if (present.length === 0) return [];
    const located = gpus.map((gpu) => this.parts.files.locate(gpu));
    if (!located.every((gpu) => gpu && present.includes(gpu.needed[0] ?? ''))) return undefined;
    const open = new Set(located.flatMap((gpu) => gpu?.files ?? []));
    return present.filter((path) => !open.has(path));
  }

  private async editsOf(gpus: GpuName[]): Promise<ImageEdits | undefined> {
    const named = gpus.filter(({ uuid, index }) => (uuid ?? index) !== undefined);
    if (named.length === 0) return undefined;
    const catalog = await this.parts.cdi.read();
    // GPUs that are merely declared need not exist, and then have nothing to pass in.
    const isEmpty = catalog.devices.size === 0 && catalog.faults.length === 0;
    if (isEmpty && named.every(({ uuid }) => uuid === undefined)) return undefined;
    const devices = named.map((gpu) => this.deviceOf(gpu, catalog));
    const edits = imageEditsOf(devices);
    for (const [part, file] of partsOf(devices)) {
      const missing = sourcesOf(part).find((path) => !existsSync(path));
      if (missing) throw new Error(`${file} names ${missing}, which the node lacks; ${generate(file)}`);
    }
    return edits;
  }

  private deviceOf(gpu: GpuName, { devices, faults }: CdiCatalog): CdiDevice {
    const { files, cdi } = this.parts;
    const located = files.locate(gpu);
    const place = located?.place ?? placeOf(gpu.index);
    const names = [gpu.uuid, place, place && `${place.includes(':') ? 'mig' : 'gpu'}${place}`];
    const [device] = names.flatMap((name) => (name && devices.get(name)) || []);
    if (!device) {
      const [{ file } = { file: join(cdi.folders[0] ?? '', 'nvidia.yaml') }] = devices.values();
      const lack = `no CDI file in ${formatList(cdi.folders, 'or')} describes ${titleOf(gpu)}`;
      throw new Error(
        faults[0] ? `${lack}, and one cannot be read: ${faults[0]}` : `${lack}; ${generate(file)}`,
      );
    }
    if (device.conflict) throw new Error(device.conflict);
    // Minor numbers can change at a reboot, and the file would then hand out another task's card.
    const paths = device.edits.deviceNodes.map(({ path }) => path);
    const lacking = gpu.uuid && located?.needed.find((path) => !paths.includes(path));
    if (!lacking) return device;
    const stale = `${device.file} is out of date: ${GPU_KIND}=${device.name} lacks ${lacking}`;
    throw new Error(`${stale}; ${generate(device.file)}`);
  }
}
