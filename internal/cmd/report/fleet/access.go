package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rightsizer/rightsizer/internal/load"
)

// access is the cluster's RBAC objects.
type access struct {
	clusterRoles    []*rbacv1.ClusterRole
	clusterBindings []*rbacv1.ClusterRoleBinding
	roles           []*rbacv1.Role
	bindings        []*rbacv1.RoleBinding
}

// readAccess finds who may resize pods, as far as the RBAC objects can be read.
func (f *Fleet) readAccess(ctx context.Context, r *load.Reader) {
	rbac := r.Client.RbacV1()
	var a access
	var errs [4]error
	a.clusterRoles, errs[0] = load.List[rbacv1.ClusterRole](ctx, rbac, "", "clusterroles")
	a.clusterBindings, errs[1] = load.List[rbacv1.ClusterRoleBinding](ctx, rbac, "", "clusterrolebindings")
	a.roles, errs[2] = load.ListIn[rbacv1.Role](ctx, r, rbac, "roles")
	a.bindings, errs[3] = load.ListIn[rbacv1.RoleBinding](ctx, r, rbac, "rolebindings")
	r.NoteListErrors(errs[:]...)
	f.Cluster.ResizeHolders = a.resizeHolders()
}

// resizeHolders lists the subjects that are bound to a role which may patch or update pods/resize.
func (a *access) resizeHolders() []ResizeHolder {
	type role struct{ namespace, name string }
	resizes := map[role]bool{}
	for _, r := range a.clusterRoles {
		resizes[role{"", r.Name}] = slices.ContainsFunc(r.Rules, allowsResize)
	}
	for _, r := range a.roles {
		resizes[role{r.Namespace, r.Name}] = slices.ContainsFunc(r.Rules, allowsResize)
	}
	var holders []ResizeHolder
	bind := func(namespace string, ref rbacv1.RoleRef, subjects []rbacv1.Subject) {
		bound := role{name: ref.Name}
		if ref.Kind == "Role" {
			bound.namespace = namespace
		}
		if !resizes[bound] {
			return
		}
		for _, s := range subjects {
			if s.Kind == rbacv1.ServiceAccountKind {
				s.Name = cmp.Or(s.Namespace, namespace) + "/" + s.Name
			}
			holders = append(holders, ResizeHolder{Subject: s.Kind + " " + s.Name, Namespace: namespace, Role: ref.Kind + " " + ref.Name})
		}
	}
	for _, b := range a.clusterBindings {
		bind("", b.RoleRef, b.Subjects)
	}
	for _, b := range a.bindings {
		bind(b.Namespace, b.RoleRef, b.Subjects)
	}
	slices.SortFunc(holders, func(a, b ResizeHolder) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Subject, b.Subject), strings.Compare(a.Role, b.Role))
	})
	return slices.Compact(holders)
}

func allowsResize(rule rbacv1.PolicyRule) bool {
	has := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	return has(rule.APIGroups, "") && has(rule.Resources, "pods/resize", "*/resize") && has(rule.Verbs, "patch", "update")
}
