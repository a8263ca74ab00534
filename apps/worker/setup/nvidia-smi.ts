import { spawn } from 'node:child_process';
import type { Log } from '#runtime';
import type { CardLayout, LayoutTool } from '../machine/gpus/device-files.js';
import type { GpuSample, GpuTool } from '../machine/usage/gpu-sampler.js';
import { findProgram } from './find-program.js';

const CSV = '--format=csv,noheader,nounits';
/** The name goes last, because nvidia-smi does not quote the commas in it. */
const CARDS = ['--query-gpu=index,uuid,memory.total,name', CSV];
/**
 * A card that needs a reset may still give its name and size, and fail only what is read from the hardware. These
 * are asked apart, because a driver from before MIG refuses the whole query.
 */
const STATES = ['--query-gpu=index,pstate,temperature.gpu,mig.mode.current', CSV];
const USE = ['--query-gpu=index,uuid,utilization.gpu,memory.used', CSV];
const PROCESSES = ['--query-compute-apps=pid,gpu_uuid,used_gpu_memory', CSV];
/** Only the full report has minor numbers and the ids of MIG instances. */
const REPORT = ['-q', '-x'];
const MAX_OUTPUT_LENGTH = 2 ** 24;

const NOT_APPLICABLE = /^\[?(N\/A|Not Supported)\]?$/i;
const NO_VALUE = /^(\[.*\]|N\/A|)$/;
const FAULT = /ERR!|\b(error|lost|requires reset|reset required|fallen off|timeout|corrupted)\b/i;
const MIG_LINE = /^\s+MIG\s+(\S+)\s+Device\s+(\d{1,2}):\s+\(UUID: (MIG-[^\s)]{1,60})\)/;

export interface MigInstance {
  /** Its place on the card, which changes when an earlier instance is destroyed. */
  device: number;
  uuid: string;
  /** Such as `1g.5gb`. */
  profile: string;
}

export interface Card {
  index: number;
  /** Absent only with a fault. */
  uuid: string | undefined;
  model: string;
  /** `unified`: it has none of its own, and uses the machine's. */
  memoryBytes: number | 'unified' | undefined;
  /** In nvidia-smi's words. */
  fault: string | undefined;
  /** Present in MIG mode, in which the card itself can run nothing. */
  instances: MigInstance[] | undefined;
}

export interface Listing {
  cards: Card[];
  /** False when the tool failed, as it does for a card that has fallen off the bus while it lists the others. */
  complete: boolean;
}

function fieldsOf(output: string): string[][] {
  return output.split('\n').map((line) => line.split(',').map((field) => field.trim()));
}

/** The fields that follow each index. */
function rowsOf(output: string): Map<number, string[]> {
  return new Map(
    fieldsOf(output).flatMap(([index = '', ...fields]) =>
      /^\d{1,3}$/.test(index) && fields.length >= 3 ? [[Number(index), fields] as const] : [],
    ),
  );
}

/** By the UUID of their card, from `nvidia-smi -L`. */
function instancesOf(output: string): Map<string, MigInstance[]> {
  const byCard = new Map<string, MigInstance[]>();
  let instances: MigInstance[] = [];
  for (const line of output.split('\n')) {
    const [, profile, device, uuid] = MIG_LINE.exec(line) ?? [];
    const card = /^GPU \d+: .*\(UUID: (\S+)\)/.exec(line)?.[1];
    if (card) byCard.set(card, (instances = []));
    else if (profile && uuid) instances.push({ device: Number(device), uuid, profile: profile.slice(0, 32) });
  }
  return byCard;
}

/** Nothing for `[N/A]`, `[Insufficient Permissions]` and the like. */
function bytesOf(mebibytes = ''): number | undefined {
  return /^\d{1,7}$/.test(mebibytes) ? Number(mebibytes) * 2 ** 20 : undefined;
}

function memoryOf(mebibytes: string): Card['memoryBytes'] {
  return NOT_APPLICABLE.test(mebibytes) ? 'unified' : bytesOf(mebibytes);
}

function cardUseOf(output: string): GpuSample['cards'] {
  return new Map(
    Array.from(rowsOf(output).values(), ([uuid = '', percent = '', mebibytes]) => {
      const utilizationPercent = /^(\d\d?|100)$/.test(percent) ? Number(percent) : undefined;
      return [uuid, { utilizationPercent, memoryBytes: bytesOf(mebibytes) }];
    }),
  );
}

function processesOf(output: string): GpuSample['processes'] {
  return fieldsOf(output).flatMap(([pid, uuid = '', mebibytes]) => {
    const memoryBytes = bytesOf(mebibytes);
    return memoryBytes === undefined ? [] : { pid: Number(pid), uuid, memoryBytes };
  });
}

function elementsOf(xml: string, name: string): string[] {
  return Array.from(xml.matchAll(new RegExp(`<${name}>(.*?)</${name}>`, 'gs')), ([, text = '']) =>
    text.trim(),
  );
}

function numberIn(xml: string, name: string): number | undefined {
  const [text = ''] = elementsOf(xml, name);
  return /^\d{1,4}$/.test(text) ? Number(text) : undefined;
}

function layoutOf(report: string, instances: Map<string, MigInstance[]>): CardLayout[] {
  return Array.from(report.matchAll(/<gpu id="([^"]*)">(.*?)<\/gpu>/gs), ([, id = '', card = '']) => {
    const [uuid] = elementsOf(card, 'uuid').filter((each) => each.startsWith('GPU-'));
    const idsOf = (device: number): CardLayout['instances'][number]['ids'] => {
      const xml = elementsOf(card, 'mig_device').find((each) => numberIn(each, 'index') === device) ?? '';
      const [gpuInstance, computeInstance] = [
        numberIn(xml, 'gpu_instance_id'),
        numberIn(xml, 'compute_instance_id'),
      ];
      return gpuInstance === undefined || computeInstance === undefined
        ? undefined
        : { gpuInstance, computeInstance };
    };
    return {
      uuid,
      minor: numberIn(card, 'minor_number'),
      busId: id.toLowerCase().replace(/^0{1,4}(?=\w{4,}:)/, ''),
      instances: (instances.get(uuid ?? '') ?? []).map(({ uuid, device }) => ({
        uuid,
        device,
        ids: idsOf(device),
      })),
    };
  });
}

/** Reads the cards of this machine, with never more than one process of the tool alive. */
export class NvidiaSmi implements GpuTool, LayoutTool {
  isInstalled = true;
  private isRunning = false;
  /** The last answers. One that goes missing must not make a faulted or partitioned card look whole. */
  private states = new Map<number, string[]>();
  private instances = new Map<string, MigInstance[]>();

  constructor(
    private readonly log: Log,
    private readonly program = 'nvidia-smi',
    private readonly timeoutMs = 20_000,
  ) {}

  /** Nothing if the tool is absent, hangs or lists no card. */
  async list(): Promise<Listing | undefined> {
    const listed = await this.run(CARDS);
    const rows = rowsOf(listed?.output ?? '');
    if (listed && rows.size === 0)
      this.log.warn({ output: listed.output.slice(0, 500) }, 'nvidia-smi lists no GPU');
    if (!listed || rows.size === 0) return undefined;
    const stated = await this.run(STATES);
    const tree = stated && (await this.run(['-L']));
    if (!stated || !tree) return undefined;
    const states = rowsOf(stated.output);
    if (states.size > 0) this.states = states;
    const instances = instancesOf(tree.output);
    if (instances.size > 0) this.instances = instances;
    return { cards: [...rows].map((row) => this.cardOf(...row)), complete: listed.succeeded };
  }

  /** The tool takes one query at a time, so processes cost a second call. */
  async sample(withProcesses: boolean): Promise<GpuSample | undefined> {
    const cards = this.isInstalled ? await this.run(USE) : undefined;
    const processes = cards && withProcesses ? await this.run(PROCESSES) : undefined;
    return cards && { cards: cardUseOf(cards.output), processes: processesOf(processes?.output ?? '') };
  }

  async layout(): Promise<CardLayout[] | undefined> {
    const report = this.isInstalled ? await this.run(REPORT) : undefined;
    if (!report?.output.includes('</gpu>')) return undefined;
    const tree = report.output.includes('<mig_device>') ? await this.run(['-L']) : { output: '' };
    return tree && layoutOf(report.output, instancesOf(tree.output));
  }

  private cardOf(index: number, fields: string[]): Card {
    const [uuid = '', mebibytes = '', ...nameParts] = fields;
    const name = nameParts.join(', ');
    const state = this.states.get(index) ?? [];
    const instances = this.instances.get(uuid) ?? [];
    const hasUuid = !NO_VALUE.test(uuid) && !FAULT.test(uuid);
    return {
      index,
      uuid: hasUuid ? uuid.slice(0, 64) : undefined,
      model: NO_VALUE.test(name) ? 'unknown' : name,
      memoryBytes: memoryOf(mebibytes),
      fault:
        [...fields, ...state].find((field) => FAULT.test(field)) ??
        (hasUuid ? undefined : 'it gives no UUID'),
      instances: instances.length > 0 || state.includes('Enabled') ? instances : undefined,
    };
  }

  /** With a broken driver the tool hangs beyond even SIGKILL, so its end is not waited for. */
  private run(args: string[]): Promise<{ output: string; succeeded: boolean } | undefined> {
    if (this.isRunning) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      // In a group of its own, because it may be a script around the real tool.
      const child = spawn(this.program, args, { stdio: ['ignore', 'pipe', 'ignore'], detached: true });
      const { pid } = child;
      child.on('error', (err: NodeJS.ErrnoException) => {
        // A folder of PATH that the user may not enter turns a missing program's error into EACCES.
        if (err.code === 'ENOENT' || !findProgram(this.program)) this.isInstalled = false;
        else this.log.warn({ err }, 'cannot run nvidia-smi');
        resolve(undefined);
      });
      if (pid === undefined) return;
      this.isRunning = true;
      const kill = (): void => {
        try {
          process.kill(-pid, 'SIGKILL');
        } catch {
          // It has just ended.
        }
      };
      process.once('exit', kill);
      const timer = setTimeout(() => {
        this.log.warn({ timeoutMs: this.timeoutMs }, 'nvidia-smi does not answer');
        kill();
        resolve(undefined);
      }, this.timeoutMs);
      let output = '';
      child.stdout
        .setEncoding('utf8')
        .on('data', (text: string) => (output = (output + text).slice(0, MAX_OUTPUT_LENGTH)));
      child.on('close', (code) => {
        clearTimeout(timer);
        process.off('exit', kill);
        this.isRunning = false;
        resolve({ output, succeeded: code === 0 });
      });
    });
  }
}
