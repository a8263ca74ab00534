// What one caller is shown of a survey: its projects, those above them, and the rest of each level as one row.
import type { ShareRow } from '#contracts';
import { addAmounts, type Amounts, quotaOf } from './amounts.js';
import { emptyShare, type Share, type ShareSurvey } from './survey.js';

export interface ShareView {
  /** Absent for those who see every project. */
  readonly projects?: readonly string[] | undefined;
  /** Only this one, with those above and below it. */
  readonly project?: string | undefined;
  readonly owners?: boolean | undefined;
  /** The key of the last row that was read. */
  readonly after?: string | undefined;
}

// A key is the names from the top down, so keys sort as rows do, and a cursor outlives its survey.
const OWN_KEY = '!';
const OTHERS_KEY = '~';

type Figure = 'entitled' | 'held' | 'recent' | 'waiting';

function lineOf(share: Share | undefined): Share[] {
  return share ? [share, ...lineOf(share.parent)] : [];
}

function figuresOf(share: Share, less: readonly Share[] = []): Pick<ShareRow, Figure | 'waitingTasks'> {
  const figure = (name: Figure): ShareRow['held'] => {
    const rest = less.reduce((sum, part) => addAmounts(sum, part[name], -1), new Map(share[name]));
    return quotaOf(new Map([...rest].filter(([, amount]) => amount >= 0.5)));
  };
  return {
    entitled: figure('entitled'),
    held: figure('held'),
    recent: figure('recent'),
    waiting: figure('waiting'),
    waitingTasks: less.reduce((sum, part) => sum - part.waitingTasks, share.waitingTasks),
  };
}

const ifAny = (amounts: Amounts): ShareRow['limit'] => (amounts.size > 0 ? quotaOf(amounts) : undefined);

export class ShareRows {
  /** Projects that the caller named, and that were never applied and have had no work. */
  private readonly unused: Share[] = [];
  /** Absent if all are. */
  private readonly shown: Set<Share> | undefined;
  /** All that is below it is shown too. */
  private readonly whole: Share | undefined;

  constructor(
    private readonly survey: ShareSurvey,
    private readonly view: ShareView,
  ) {
    const { project, projects = project === undefined ? undefined : [project] } = view;
    const named = [...new Set(projects)].map((name) => {
      if (!survey.projects.has(name)) this.unused.push(emptyShare('project', name, survey.top));
      return lineOf(survey.projects.get(name) ?? this.unused.at(-1));
    });
    const wanted = named.filter((line) => project === undefined || line.some(({ name }) => name === project));
    this.shown = projects && new Set(wanted.flat());
    this.whole = view.projects ? undefined : wanted[0]?.[0];
  }

  /** In the order of the tree, each with its key. */
  all(): Generator<[key: string, row: ShareRow]> {
    return this.under(this.survey.top, '', 0, !this.shown);
  }

  private sees({ name }: Share): boolean {
    return this.view.projects?.includes(name) ?? true;
  }

  private *under(
    parent: Share,
    prefix: string,
    depth: number,
    isWhole: boolean,
  ): Generator<[string, ShareRow]> {
    const { after = '', project } = this.view;
    const isTop = parent === this.survey.top;
    const isOpen =
      !isTop &&
      this.sees(parent) &&
      (project === undefined || lineOf(parent).some(({ name }) => name === project));
    const isShown = (child: Share): boolean =>
      child.kind === 'own' ? isOpen : isWhole || !!this.shown?.has(child);
    const shown = [...parent.children, ...(isTop ? this.unused : [])].filter(isShown);
    if (isTop && this.unused.length > 0) shown.sort((a, b) => (a.name < b.name ? -1 : 1));
    const busy = parent.children.filter((it) => !isShown(it) && it.held.size + it.waitingTasks > 0);

    for (const share of shown) {
      const key = prefix + (share.kind === 'own' ? OWN_KEY : share.name);
      if (after >= `${key} ${OTHERS_KEY}` && share.kind !== 'own') continue;
      // Without projects beside it, a project's own work would only repeat its row.
      const hasRow = share.kind !== 'own' || shown.length + busy.length > 1;
      if (hasRow && key > after) yield [key, this.rowOf(share, depth)];
      if (share.kind === 'project')
        yield* this.under(share, `${key} `, depth + 1, isWhole || share === this.whole);
      else if (this.view.owners)
        for (const owner of share.children)
          if (`${key} ${owner.name}` > after)
            yield [`${key} ${owner.name}`, this.rowOf(owner, depth + Number(hasRow))];
    }
    if (busy.length === 0 || prefix + OTHERS_KEY <= after) return;
    const weight = busy.reduce((sum, share) => sum + share.weight, 0);
    yield [
      prefix + OTHERS_KEY,
      { kind: 'others', parent: parent.name || undefined, depth, weight, ...figuresOf(parent, shown) },
    ];
  }

  private rowOf(share: Share, depth: number): ShareRow {
    const { kind, name, parent, weight } = share;
    if (kind === 'own') return { kind, project: name, depth, weight, ...figuresOf(share) };
    if (kind === 'owner')
      return {
        kind,
        project: parent?.name,
        owner: name,
        depth,
        weight,
        limit: ifAny(share.limit),
        ...figuresOf(share),
      };
    const { tree } = this.survey;
    const { guarantee, limit } = tree.get(name) ?? {};
    const terms = this.sees(share)
      ? { ownerLimit: ifAny(tree.ownerLimitOf(name)), ...tree.termsOf(name) }
      : undefined;
    return {
      kind,
      project: name,
      parent: parent?.name || undefined,
      depth,
      weight,
      guarantee,
      limit,
      terms,
      ...figuresOf(share),
    };
  }
}
