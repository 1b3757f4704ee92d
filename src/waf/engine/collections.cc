// Frees the persistent collections of an instance of ModSecurity, which must not be used again.
//
// msc_cleanup would free them too, but it also shuts down libxml2, curl and GeoIP for the whole process.

#include <modsecurity/modsecurity.h>

extern "C" void tidegate_free_collections(modsecurity::ModSecurity *instance) {
    delete instance->m_global_collection;
    delete instance->m_resource_collection;
    delete instance->m_ip_collection;
    delete instance->m_session_collection;
    delete instance->m_user_collection;
}
