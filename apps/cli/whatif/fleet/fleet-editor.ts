// Turns the flags about nodes into nodes. What a flag leaves out is taken from a node that the history has.
import { counted, didYouMean, formatList, type NodeType } from '#contracts';
import { labelsOfType } from '#domain/cluster';
import { matchesGpu } from '#domain/devices';
import type { History, PastNode } from '#domain/whatif';
import { splitPair } from '../../flags.js';
import { expandHostList } from '../../slurm/host-list.js';
import { invalidAt } from '../invalid-at.js';
import { NODE_KEYS, nodeFieldsOf, type NodeFields } from './node-flag.js';
import { distinctNodes, MAX_NODES, nodeOf, shapeOf, tally, UNKNOWN_MODEL, type NodeShape } from './nodes.js';

const EXAMPLE = 'count=2,cpu=64,memory=512Gi,gpu=8,gpu-model=H100';

function refuse(flag: string, cause: string): never {
  throw invalidAt(flag, cause);
}

export function hasModel({ gpus = [] }: NodeShape, wanted: string): boolean {
  return gpus.some((model) => matchesGpu({ model }, { models: [wanted] }));
}

/** Throws unless one of the nodes has a GPU that `--gpu-model` would take for this one. */
export function checkModel(flag: string, wanted: string, shapes: readonly NodeShape[], advice = ''): void {
  if (shapes.some((shape) => hasModel(shape, wanted))) return;
  const models = tally(shapes.flatMap(({ gpus = [] }) => gpus)).map(([model]) => model);
  const has = models.length > 0 ? `; the fleet has ${formatList(models)}.` : '; the fleet has no GPUs.';
  const guess = didYouMean(wanted, [...models, ...models.flatMap((model) => model.match(/\w*\d\w*/g) ?? [])]);
  refuse(flag, `no node has a GPU of the model "${wanted}"${guess || has}${advice && ` ${advice}`}`);
}

function commonest(shapes: readonly NodeShape[]): NodeShape | undefined {
  // An inferred node is at most as large as the real one, so of equally common ones the largest is nearest.
  const keys = shapes
    .toSorted((a, b) => b.cpuMillis - a.cpuMillis)
    .map((shape) => [JSON.stringify([shape.gpus, shape.cpuMillis]), shape] as const);
  const [[key] = []] = tally(keys.map(([own]) => own));
  const alike = keys.flatMap(([own, shape]) => (own === key ? shape : []));
  return alike.sort((a, b) => b.memoryBytes - a.memoryBytes)[0];
}

function shapeOfType(type: NodeType): NodeShape {
  const { resources, gpus, pricePerHour } = type;
  return {
    ...resources,
    gpus: gpus && Array<string>(gpus.count).fill(gpus.model),
    gpuMemoryBytes: gpus?.memoryBytes,
    labels: labelsOfType(type),
    pricePerHour,
  };
}

export class FleetEditor {
  /** The node types that some flag has named. */
  readonly usedTypes = new Set<string>();
  private readonly shapes: Map<string, NodeShape>;
  private readonly needsMemory: boolean;
  /** The custom resources that any work asks for. */
  private readonly asked = new Set<string>();
  private readonly removed = new Set<string>();
  private made = 0;

  /** New nodes are named `prefix-1` and so on. */
  constructor(
    { nodes, jobs, groups = [] }: History,
    private readonly prefix: string,
    private readonly types: ReadonlyMap<string, NodeType> = new Map(),
  ) {
    this.shapes = new Map(distinctNodes(nodes).map((node) => [node.name, shapeOf(node)]));
    const demands = [...jobs.map(({ spec }) => spec.demand), ...groups.flatMap(({ bundles }) => bundles)];
    this.needsMemory = demands.some(({ memoryBytes }) => memoryBytes > 0);
    for (const { custom = {} } of demands) for (const name of Object.keys(custom)) this.asked.add(name);
  }

  /** For `--nodes` and `--add-nodes`. */
  nodes(flag: string, typed: string): PastNode[] {
    const fields = nodeFieldsOf(flag, typed);
    const stray = Object.keys(fields.resources ?? {}).find((name) => !this.asked.has(name));
    if (stray) {
      const guess = didYouMean(stray, [...NODE_KEYS, ...this.asked]);
      refuse(flag, `"${stray}" is no key, and no resource that a job asks for${guess}`);
    }
    const base = this.baseFor(flag, fields);
    const cpuMillis = fields.cpu ?? base?.cpuMillis ?? refuse(flag, `needs cpu, as in ${EXAMPLE}`);
    const memoryBytes = fields.memory ?? base?.memoryBytes;
    if (memoryBytes === undefined && this.needsMemory)
      refuse(flag, `needs memory, since jobs ask for it, as in ${EXAMPLE}`);
    const wanted = fields['gpu-model'];
    const known = base?.gpus?.find((model) => !wanted || matchesGpu({ model }, { models: [wanted] }));
    const gpus = fields.gpu ?? base?.gpus?.length ?? 0;
    if (gpus === 0 && (wanted || fields['gpu-memory']))
      refuse(flag, 'needs gpu, since a GPU model or memory is given');
    const custom = { ...base?.custom, ...fields.resources };
    const shape: NodeShape = {
      cpuMillis,
      memoryBytes: memoryBytes ?? 0,
      ...(Object.keys(custom).length > 0 && { custom }),
      gpus:
        fields.gpu === undefined && !wanted ? base?.gpus : Array(gpus).fill(known ?? wanted ?? UNKNOWN_MODEL),
      gpuMemoryBytes: fields['gpu-memory'] ?? (known ? base?.gpuMemoryBytes : undefined),
      labels: { ...base?.labels, ...fields.label },
      pricePerHour: fields.price ?? base?.pricePerHour,
    };
    return this.make(flag, fields.count ?? 1, () => shape);
  }

  /** For `--add-gpus H100=16`: copies of a node that has them, the last with as many as are left. */
  gpus(flag: string, typed: string): PastNode[] {
    const [wanted, amount] = splitPair(flag, typed);
    if (!/^[1-9]\d{0,6}$/.test(amount))
      refuse(flag, `expected a model and a count, as in H100=16, got "${typed}"`);
    const base = this.withModel(flag, wanted, `For a new model, write --add-nodes ${EXAMPLE}`);
    const own = base.gpus?.filter((model) => matchesGpu({ model }, { models: [wanted] })) ?? [];
    return this.make(flag, Math.ceil(Number(amount) / own.length), (index) => ({
      ...base,
      gpus: own.slice(0, Number(amount) - index * own.length),
    }));
  }

  /** For `--remove-nodes`: names, or so many of a kind. Gives the names. */
  remove(flag: string, typed: string): string[] {
    const names = typed.includes('=') ? this.namesOfKind(flag, typed) : expandHostList(typed, MAX_NODES);
    if (!names?.length) refuse(flag, 'expected names such as gpu-[01-04], or gpu-model=A100,count=2');
    for (const name of names) {
      if (!this.shapes.has(name))
        refuse(flag, `the history has no node named "${name}"${didYouMean(name, this.shapes.keys())}`);
    }
    const fresh = [...new Set(names)].filter((name) => !this.removed.has(name));
    for (const name of fresh) this.removed.add(name);
    return fresh;
  }

  private namesOfKind(flag: string, typed: string): string[] {
    const { count, 'gpu-model': model, gpu, cpu, label = {}, ...rest } = nodeFieldsOf(flag, typed);
    const [other] = Object.keys(rest.resources ?? rest);
    if (other) refuse(flag, `chooses nodes by count, cpu, gpu, gpu-model and label, and not by ${other}`);
    if (model) checkModel(flag, model, [...this.shapes.values()]);
    const isOfKind = (shape: NodeShape): boolean =>
      (!model || hasModel(shape, model)) &&
      (gpu === undefined || gpu === shape.gpus?.length) &&
      (cpu === undefined || cpu === shape.cpuMillis) &&
      Object.entries(label).every(([key, value]) => shape.labels?.[key] === value);
    const names = [...this.shapes].flatMap(([name, shape]) =>
      isOfKind(shape) && !this.removed.has(name) ? name : [],
    );
    if (names.length < (count ?? 1))
      refuse(flag, `the fleet has ${counted(names.length, 'such node')}, for "${typed}"`);
    return names.slice(-(count ?? names.length));
  }

  private baseFor(flag: string, { like, cpu, gpu, 'gpu-model': model }: NodeFields): NodeShape | undefined {
    const shapes = [...this.shapes.values()];
    if (like !== undefined) {
      const type = this.types.get(like);
      if (type) this.usedTypes.add(like);
      const guess = (): string => didYouMean(like, [...this.types.keys(), ...this.shapes.keys()]);
      const shape = type ? shapeOfType(type) : this.shapes.get(like);
      return shape ?? refuse(flag, `no node or NodeType is named "${like}"${guess()}`);
    }
    // A new model needs its whole node spelled out, so that a slip in a model's name does not pass for one.
    if (model && (cpu === undefined || gpu === undefined))
      return this.withModel(flag, model, `For a new model, give cpu and gpu too, as in ${EXAMPLE}`);
    if (cpu !== undefined) return undefined;
    return commonest(gpu === undefined ? shapes : shapes.filter(({ gpus }) => !gpus?.length === !gpu));
  }

  private withModel(flag: string, model: string, advice: string): NodeShape {
    const shapes = [...this.shapes.values()];
    checkModel(flag, model, shapes, advice);
    const exact = shapes.filter(({ gpus }) => gpus?.some((own) => own.toLowerCase() === model.toLowerCase()));
    return commonest(
      exact.length > 0 ? exact : shapes.filter((shape) => hasModel(shape, model)),
    ) as NodeShape;
  }

  private make(flag: string, count: number, shapeAt: (index: number) => NodeShape): PastNode[] {
    if (this.made + count > MAX_NODES) refuse(flag, `at most ${MAX_NODES} nodes can be given`);
    return Array.from({ length: count }, (_, index) => {
      let name: string;
      do name = `${this.prefix}-${++this.made}`;
      while (this.shapes.has(name));
      return nodeOf(name, shapeAt(index));
    });
  }
}
