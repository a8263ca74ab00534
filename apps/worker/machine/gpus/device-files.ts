import { join } from 'node:path';
import type { GpuName } from '../../core/index.js';
import { entriesOf, readText } from '../read-text.js';

const CARD = /^nvidia\d+$/;
const CAPABILITIES = '/dev/nvidia-caps';
/** Has a line such as `gpu0/gi1/ci0/access 13` for every instance that could exist. The card is named by its minor. */
const CAPABILITY_MINORS = '/proc/driver/nvidia-caps/mig-minors';
const PCI_CARDS = '/sys/bus/pci/drivers/nvidia';

export interface InstanceLayout {
  uuid: string;
  /** Its place on the card. */
  device: number;
  /** Absent if nvidia-smi does not tell them. */
  ids?: { gpuInstance: number; computeInstance: number };
}

export interface CardLayout {
  uuid: string | undefined;
  /** The N of /dev/nvidiaN, which follows the order in which the driver met the cards, and not their index. */
  minor: number | undefined;
  /** As in sysfs: `0000:3b:00.0`. */
  busId: string;
  instances: InstanceLayout[];
}

export interface LayoutTool {
  /** In the order of nvidia-smi's indexes. Nothing if the tool fails or hangs. Never rejects. */
  layout(): Promise<CardLayout[] | undefined>;
}

export interface LocatedGpu {
  /** What nvidia-smi counts it as now: `2`, or `2:0` for an instance. */
  place: string;
  /** It cannot be used without these. */
  needed: string[];
  /** Those, and all else that may be its own. */
  files: string[];
}

/** Tells which files in /dev stand for which card or MIG instance. Those that all cards share are not its concern. */
export class DeviceFiles {
  private cards: CardLayout[] = [];
  /** Paths in /dev/dri, by bus id. */
  private displayFiles = new Map<string, string[]>();
  /** By names such as `gpu0/gi1/access`. */
  private capabilityFiles = new Map<string, string>();
  private readonly askedFor = new Set<string | number | undefined>();
  private refreshing: Promise<void> | undefined;

  /** `root` is where the machine's /dev, /proc and /sys are. */
  constructor(
    private readonly tool: LayoutTool,
    private readonly root = '/',
  ) {}

  refresh(): Promise<void> {
    return (this.refreshing ??= this.read().finally(() => (this.refreshing = undefined)));
  }

  /** Asks again for GPUs that are new, as instances are after a card was partitioned, but only once for each. */
  async learn(gpus: GpuName[]): Promise<void> {
    const unknown = gpus.filter((gpu) => !this.locate(gpu)).map(({ uuid, index }) => uuid ?? index);
    if (unknown.length === 0) return;
    await this.refreshing;
    if (unknown.every((key) => this.askedFor.has(key))) return;
    for (const key of unknown) this.askedFor.add(key);
    await this.refresh();
  }

  /** Of every card and instance, offered or not, as far as they exist now. */
  all(): string[] {
    const cards = this.cardFiles();
    if (cards.length === 0) return [];
    const present = new Set([...this.pathsIn('/dev/dri'), ...this.pathsIn(CAPABILITIES)]);
    const known = [...[...this.displayFiles.values()].flat(), ...this.capabilityFiles.values()];
    return [...cards, ...known.filter((path) => present.has(path))];
  }

  locate({ uuid, index }: GpuName): LocatedGpu | undefined {
    const at = this.cards.findIndex((card, place) =>
      uuid === undefined ? place === index : [card, ...card.instances].some((each) => each.uuid === uuid),
    );
    const card = this.cards[at];
    if (card?.minor === undefined) return undefined;
    const instance = card.instances.find((each) => each.uuid === uuid);
    const [file, prefix] = [`/dev/nvidia${card.minor}`, `gpu${card.minor}/`];
    const own = instance?.ids && this.capabilitiesOf(prefix, instance.ids);
    const partitions =
      own ?? [...this.capabilityFiles].flatMap(([name, path]) => (name.startsWith(prefix) ? path : []));
    return {
      place: instance ? `${at}:${instance.device}` : String(at),
      needed: [file, ...(own ?? [])],
      files: [file, ...partitions, ...(this.displayFiles.get(card.busId) ?? [])],
    };
  }

  private capabilitiesOf(prefix: string, ids: NonNullable<InstanceLayout['ids']>): string[] | undefined {
    const folder = `${prefix}gi${ids.gpuInstance}`;
    const names = [`${folder}/access`, `${folder}/ci${ids.computeInstance}/access`];
    const files = names.flatMap((name) => this.capabilityFiles.get(name) ?? []);
    return files.length === names.length ? files : undefined;
  }

  private async read(): Promise<void> {
    if (this.cardFiles().length === 0) return;
    const minors = readText(join(this.root, CAPABILITY_MINORS)) ?? '';
    this.capabilityFiles = new Map(
      Array.from(minors.matchAll(/^(gpu\S+) (\d+)$/gm), ([, name = '', minor]) => [
        name,
        `${CAPABILITIES}/nvidia-cap${minor}`,
      ]),
    );
    this.displayFiles = new Map(
      this.namesIn(PCI_CARDS).map((busId) => [
        busId,
        this.namesIn(join(PCI_CARDS, busId, 'drm')).map((name) => `/dev/dri/${name}`),
      ]),
    );
    this.cards = (await this.tool.layout()) ?? this.cards;
  }

  private cardFiles(): string[] {
    return this.namesIn('/dev').flatMap((name) => (CARD.test(name) ? `/dev/${name}` : []));
  }

  private pathsIn(folder: string): string[] {
    return this.namesIn(folder).map((name) => `${folder}/${name}`);
  }

  private namesIn(folder: string): string[] {
    return entriesOf(join(this.root, folder));
  }
}
