// What work will count against its limits, where that depends on the GPUs that it gets.
import type { Demand } from '#contracts';
import {
  type Account,
  amountIn,
  type Amounts,
  amountsOf,
  type Assumed,
  barredModelsOf,
  limitsOn,
  modelOf,
  needOfPending,
  pathOf,
  type Pending,
  resourceOfModel,
} from '../../cluster/index.js';
import { matchesGpu } from '../../devices/index.js';
import { claimsDevices, demandKey, type GpuInfo, type NodeInfo } from '../../fit/index.js';
import { FitChecker } from './fit-checker.js';
import type { NodeTemplate, ScalingContext } from './node-templates.js';

export interface GpuChoice {
  readonly need: Amounts;
  /** The only models that the work may then have. Absent when any will do. */
  readonly models?: readonly string[];
}

function hasLimitOn(owner: Account, matters: (resource: string) => unknown): boolean {
  return pathOf(owner).some(({ limit }) => [...limit.keys()].some(matters));
}

function needOn(need: Amounts, model: string): Amounts {
  const plain = [...need].filter(([resource]) => modelOf(resource) === undefined);
  return new Map(plain).set(resourceOfModel(model), amountIn(need, 'gpu'));
}

export class GpuChoices {
  /** One of each model and size. */
  private kinds: GpuInfo[] | undefined;
  private readonly claimed = new Map<string, number>();
  private readonly checker: FitChecker;

  constructor(
    context: ScalingContext,
    private readonly templates: readonly NodeTemplate[],
    private readonly present: readonly NodeInfo[],
  ) {
    this.checker = new FitChecker(context, (name) => templates.find(({ node }) => node.name === name));
  }

  /**
   * One for each limited model that suits the work, and last one for all the others. The estimator may always take an
   * unlimited model where that is cheaper, so the limited one is then counted in vain, until the work is placed.
   */
  of(pending: Pending, assumed: Assumed): GpuChoice[] {
    const { account } = pending.owner;
    const need = this.needOf(pending);
    if (!need.has('gpu') || !hasLimitOn(account, modelOf)) return [{ need }];
    const requests = new Map(
      pending.request.demands.flatMap(({ gpu }) => (gpu ? [[JSON.stringify(gpu), gpu] as const] : [])),
    );
    if (requests.size > 1) {
      const barred = barredModelsOf(account, amountIn(need, 'gpu'), assumed);
      return [
        {
          need,
          models: barred.length > 0 ? this.models((gpu) => !matchesGpu(gpu, { models: barred })) : undefined,
        },
      ];
    }
    const [request = {}] = requests.values();
    const suited = this.models((gpu) => matchesGpu(gpu, request));
    const limited = suited.filter(
      (model) => !limitsOn(account, new Map([[resourceOfModel(model), 1]])).next().done,
    );
    if (limited.length === 0) return [{ need }];
    const others = suited.filter((model) => !limited.includes(model));
    const choices = limited.map((model) => ({ need: needOn(need, model), models: [model, ...others] }));
    return others.length > 0 ? [...choices, { need, models: others }] : choices;
  }

  private models(suits: (gpu: GpuInfo) => boolean): string[] {
    if (!this.kinds) {
      const gpus = this.templates
        .map(({ node }) => node)
        .concat(this.present)
        .flatMap((node) => node.gpus);
      this.kinds = [...new Map(gpus.map((gpu) => [`${gpu.model} ${gpu.memoryBytes}`, gpu])).values()];
    }
    return [...new Set(this.kinds.filter(suits).map(({ model }) => model))];
  }

  /** Claims do not say whether they are for GPUs. */
  private needOf(pending: Pending): Amounts {
    const need = needOfPending(pending);
    const claiming = pending.request.demands.filter(claimsDevices);
    const isOfGpus = (resource: string): boolean => resource === 'gpu' || !!modelOf(resource);
    if (claiming.length === 0 || !hasLimitOn(pending.owner.account, isOfGpus)) return need;
    const millis = claiming.reduce((sum, demand) => sum + this.claimedBy(demand), amountIn(need, 'gpu'));
    return millis > 0 ? new Map(need).set('gpu', millis) : need;
  }

  /** The least that the claims take on any type that serves them. */
  private claimedBy(demand: Demand): number {
    const key = demandKey(demand);
    const known = this.claimed.get(key);
    if (known !== undefined) return known;
    const taken = this.templates.flatMap(({ node }) => {
      const grants = this.checker.choose(node, { ...demand, gpu: undefined }, []);
      return typeof grants === 'string' ? [] : amountIn(amountsOf(demand, grants), 'gpu');
    });
    const millis = taken.length > 0 ? Math.min(...taken) : 0;
    this.claimed.set(key, millis);
    return millis;
  }
}
