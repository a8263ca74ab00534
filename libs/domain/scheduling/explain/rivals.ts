import { excessOf, gateOf, isJob, isLimited, needOfPending } from '../../cluster/index.js';
import { failedFilter, type NodeInfo } from '../../fit/index.js';
import { placeOnCleared } from '../nodes/cleared.js';
import type { Entry, RequestClass } from '../queue/entry.js';
import { limitedAccountsOf } from '../reservations/reservation.js';
import type { Inquiry } from './inquiry.js';
import { bundleSitesOf, requestOnSites } from './sites.js';

/** In runs of the filters. */
const MAX_LOOKS = 300_000;
/** What it costs to place one member of a gang on paper. */
const MEMBER_LOOKS = 20;

function suits(node: NodeInfo, { distinct, request }: RequestClass): boolean {
  return distinct.some((demand) => !failedFilter(node, demand, request.purpose));
}

/**
 * Tells which work can be in one entry's way: it is eligible, could start some day, and wants the same nodes, bundles or
 * limit. Without an entry, it tells which work is in line at all.
 */
export class Rivals {
  /** What it has cost so far. */
  looks = 0;
  private readonly sharesNodes = new Map<RequestClass, boolean>();
  private readonly couldFit = new Map<RequestClass, boolean>();
  private usable: readonly NodeInfo[] | undefined;

  constructor(
    private readonly inquiry: Inquiry,
    private readonly entry: Entry | undefined,
    /** The nodes, for an entry that runs in no group. */
    private readonly emptied: readonly NodeInfo[],
  ) {}

  /** From then on, work of a kind that it has not met is taken for no rival of an entry, but for work that is in line. */
  get isSpent(): boolean {
    return this.looks > MAX_LOOKS;
  }

  has(other: Entry): boolean {
    const { pending, requestClass, subqueue } = other;
    const mine = this.entry;
    if (mine && (requestClass.group !== mine.requestClass.group || pending.owner === mine.pending.owner))
      return false;
    if (requestClass.obstacle === 'too-large' || gateOf(this.inquiry.state.cluster, pending) !== undefined)
      return false;
    if (requestClass.group !== undefined) return this.sharesBundles(other) && this.fitsBundles(other);
    if (isLimited(subqueue.account)) {
      const excess = excessOf(subqueue.account, needOfPending(pending));
      if (excess && excess.needed > excess.limit) return false;
    }
    if (requestClass === mine?.requestClass) return true;
    return (this.wantsSameNodes(requestClass) || this.sharesLimit(other)) && this.fitsNodes(requestClass);
  }

  private sharesBundles(other: Entry): boolean {
    const [a, b] = [this.entry?.pending.owner, other.pending.owner].map((owner) =>
      owner && isJob(owner) ? owner.spec.bundle : undefined,
    );
    return a === undefined || b === undefined || a === b;
  }

  private fitsBundles(other: Entry): boolean {
    return this.remembered(this.couldFit, other.requestClass, () => {
      const sites = bundleSitesOf(this.inquiry, other).map(({ empty }) => empty());
      this.looks += MEMBER_LOOKS * sites.length;
      return this.fitsOn(sites, other.requestClass);
    });
  }

  private sharesLimit(other: Entry): boolean {
    if (!this.entry || !isLimited(other.subqueue.account)) return false;
    const [mine, theirs] = [needOfPending(this.entry.pending), needOfPending(other.pending)];
    const accounts = limitedAccountsOf(this.entry);
    return limitedAccountsOf(other).some(
      (account) =>
        accounts.includes(account) && [...account.limit.keys()].some((it) => mine.has(it) && theirs.has(it)),
    );
  }

  private wantsSameNodes(requestClass: RequestClass): boolean {
    return this.remembered(this.sharesNodes, requestClass, () => {
      const { entry, emptied } = this;
      this.usable ??= entry ? emptied.filter((node) => suits(node, entry.requestClass)) : emptied;
      const at = this.usable.findIndex((node) => suits(node, requestClass));
      this.looks += at < 0 ? this.usable.length : at + 1;
      return at >= 0;
    });
  }

  private fitsNodes(requestClass: RequestClass): boolean {
    const { demands, survivors } = requestClass.request;
    // A repair is placed beside its own bundles, which these nodes do not show.
    if (survivors.length > 0 || (demands.length === 1 && this.sharesNodes.get(requestClass))) return true;
    return this.remembered(this.couldFit, requestClass, () => {
      this.looks += this.emptied.length + MEMBER_LOOKS * demands.length;
      return this.fitsOn(this.emptied, requestClass);
    });
  }

  private fitsOn(nodes: readonly NodeInfo[], requestClass: RequestClass): boolean {
    const onSites = { ...requestClass, request: requestOnSites(requestClass) };
    return placeOnCleared(this.inquiry.state.cluster, onSites, nodes) !== 'impossible';
  }

  private remembered(answers: Map<RequestClass, boolean>, key: RequestClass, ask: () => boolean): boolean {
    const answer = answers.get(key) ?? (this.isSpent ? !this.entry : ask());
    answers.set(key, answer);
    return answer;
  }
}
