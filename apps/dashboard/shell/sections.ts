import type { ComponentType } from 'react';
import type { QueryName } from '#contracts';
import { AuditPage } from '../audit/audit-page.js';
import { AutoscalerPage } from '../autoscaler/autoscaler-page.js';
import { ClusterPage } from '../cluster/cluster-page.js';
import { GroupPage } from '../groups/group-page.js';
import { GroupsPage } from '../groups/groups-page.js';
import { JobPage } from '../jobs/job-page.js';
import { JobsPage } from '../jobs/jobs-page.js';
import { NodePage } from '../nodes/node-page.js';
import { SharesPage } from '../shares/shares-page.js';

export interface Section {
  path: string;
  title: string;
  /** The section is for those who may ask this, and it shows the past if this can. */
  needs: QueryName;
  Page: ComponentType;
  Detail?: ComponentType<{ name: string }>;
}

export const SECTIONS: Section[] = [
  { path: 'cluster', title: 'Cluster', needs: 'cluster.map', Page: ClusterPage, Detail: NodePage },
  { path: 'jobs', title: 'Jobs', needs: 'job.list', Page: JobsPage, Detail: JobPage },
  { path: 'groups', title: 'Groups', needs: 'group.list', Page: GroupsPage, Detail: GroupPage },
  { path: 'shares', title: 'Shares', needs: 'shares', Page: SharesPage },
  { path: 'autoscaler', title: 'Autoscaler', needs: 'scale.status', Page: AutoscalerPage },
  { path: 'audit', title: 'Audit', needs: 'moment.find', Page: AuditPage },
];

export function sectionAt(path: string): Section | undefined {
  return SECTIONS.find((section) => section.path === (path || 'cluster'));
}
